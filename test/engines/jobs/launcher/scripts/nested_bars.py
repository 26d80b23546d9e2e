import os
import time

from tqdm import tqdm

if os.environ["RANK"] == "0":
    for epoch in tqdm(range(3), desc="epochs"):
        for _ in tqdm(range(4), desc="steps", leave=False, mininterval=0):
            time.sleep(0.02)
        tqdm.write(f"loss of epoch {epoch}")
