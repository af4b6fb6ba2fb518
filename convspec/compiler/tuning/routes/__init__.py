"""Other sequences of steps that give the same tensor, for the planner to choose among.

Their filters are nodes on the stored ones, which a runtime folds when it loads the model.
"""
