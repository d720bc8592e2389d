"""The model behind AutoForestClassifier and AutoForestRegressor, and how it is fitted.

A row's score is the sum of three components:

    weight * link(bagged forest)  +  boosted trees  +  additive model

In regression the link is the identity, and the score is the prediction. With classes the link is a
logarithm, and the probabilities are the softmax of the scores. So the weights, which are fitted out
of bag, also calibrate the probabilities.

Trees grow on the kernels' backend. All other fitting is NumPy on the host, from inputs that are
equal on every backend, so one seed gives one model.
"""
