"""Write models whose expressions the first release read in another way, with their predictions.

Run it with that release, from this folder.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import formulareg as fr

if __name__ == "__main__":
    i = np.arange(200)
    frame = pd.DataFrame(
        {"x": np.sin(i), "k": i % 3, "h": np.resize(list("uvvvu"), 200), "y": np.cos(i * i)}
    )
    frame.loc[101, "x"] = np.nan
    terms = [
        "x.fillna(x.dropna().median())",
        "h.fillna(h.mode()[0])",
        "k.map('class {}'.format)",
    ]
    models = {term: fr.ols(f"y ~ {term}", frame) for term in terms}
    new = frame[:6].to_dict("list")
    stored = {term: (model, new, model.predict(new).tolist()) for term, model in models.items()}
    Path("expressions-1.pkl").write_bytes(pickle.dumps(stored))
