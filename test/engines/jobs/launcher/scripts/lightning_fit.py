import os

import lightning
import torch
from torch.utils.data import DataLoader


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        loss = self.linear(batch).square().mean()
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch):
        return self.linear(batch)

    def on_train_epoch_end(self):
        if self.trainer.is_global_zero:
            # Rich redraws its bars in another thread. Without its lock, a redraw at times erases
            # this line, under torchrun too.
            with self.trainer.progress_bar_callback.progress.live._lock:
                self.print(f"loss of epoch {self.current_epoch}")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


torch.manual_seed(0)
loader = DataLoader(torch.randn(64, 4), batch_size=4)
trainer = lightning.Trainer(
    accelerator="cpu",
    strategy="ddp",
    devices=int(os.environ["WORLD_SIZE"]),
    max_epochs=3,
    logger=False,
    enable_checkpointing=False,
)
trainer.fit(Model(), loader, loader)
