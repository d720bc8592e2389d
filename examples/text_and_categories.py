"""Free text beside a category: the words become a sparse matrix, which is never made dense."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from gpuforest import RandomForestClassifier

# In these generated tickets, payments go to billing and faults go to the product's team.
rng, n_rows = np.random.default_rng(0), 2000
money, faults = ["invoice", "refund", "charge"], ["broken", "frozen", "error"]
filler = [f"word{number}" for number in range(1000)]
topic = rng.choice(money + faults, n_rows)
X = pd.DataFrame(
    {
        "message": [" ".join([word, *rng.choice(filler, 8)]) for word in topic],
        "product": rng.choice(["router", "phone", "app", "website"], n_rows),
    }
)
repairs = np.where(X["product"].isin(["router", "phone"]), "hardware", "software")
y = np.where(np.isin(topic, money), "billing", repairs)

# Left as text, each message would be a category of its own. A sparse matrix holds only numbers,
# so the product is one-hot encoded.
words = (TfidfVectorizer(), "message")
product = (OneHotEncoder(handle_unknown="ignore"), ["product"])
for name, columns in {"Words alone": [words], "Words and product": [words, product]}.items():
    table = make_column_transformer(*columns, verbose_feature_names_out=False)
    forest = RandomForestClassifier(oob_score=True, random_state=0)
    model = make_pipeline(table, forest).fit(X, y)
    print(f"{name}: {forest.oob_score_:.0%} out-of-bag accuracy, {forest.n_features_in_:,} columns")

print(pd.Series(forest.feature_importances_, table.get_feature_names_out()).nlargest(6).round(3))
new = pd.DataFrame({"message": ["It is frozen again", "I want a refund"], "product": "router"})
print(new.assign(team=model.predict(new)))
