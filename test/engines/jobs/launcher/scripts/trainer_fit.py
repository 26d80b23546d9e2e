import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

torch.manual_seed(0)
tokens = {"bos_token_id": 0, "eos_token_id": 0}
model = GPT2LMHeadModel(GPT2Config(vocab_size=50, n_positions=8, n_embd=8, n_layer=1, n_head=1, **tokens))
rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(50, (48, 8))]
arguments = TrainingArguments(
    "out",
    use_cpu=True,
    ddp_backend="gloo",
    ddp_find_unused_parameters=False,
    max_steps=6,
    logging_steps=2,
    eval_strategy="steps",
    eval_steps=3,
    save_strategy="no",
    report_to=[],
)
model.loss_type = "ForCausalLM"
Trainer(model, arguments, train_dataset=rows, eval_dataset=rows).train()
# Without this, Gloo's threads at times abort the process as it exits.
torch.distributed.barrier()
torch.distributed.destroy_process_group()
