"""The numbers of the method that are set by hand, each with its reason.

How much each expert counts is not among them: that is fitted, in evidence/gate.json.
"""

# Limits on cost. None of them switches a mechanism on or off.

# Column statistics, LSA and the neighbour graph are fitted on at most this many rows.
MAX_SAMPLE_ROWS = 20_000
# A nonlinear kernel costs the cube of its labelled rows, and so do a source's pairs.
MAX_KERNEL_ROWS = 2_000
MAX_PAIRS = 3_000
# Cross-validation stops after the fold that brings the held-out rows to this many.
N_FOLDS = 5
ENOUGH_HELD_OUT = 600
# Interpolated rows are added to the network's until it has this many in all, or this
# many new ones for each real one.
MAX_NETWORK_ROWS = 8_000
INTERPOLATED_PER_ROW = 4
# Training on pseudo-labels judges its progress after at most this many input values.
MAX_EPOCH_VALUES = 2_500_000

# Features.

# Numbers are soft-clipped at this many robust deviations, so that an outlier counts
# as a large value and no more.
CLIP_DEVIATIONS = 3.0
# Columns whose ranges differ by less than the first ratio share their units, as pixels
# do. From the second on they are standardised in full.
SHARED_UNITS_RATIO = 2.0
MIXED_UNITS_RATIO = 5.0
# The ranges of LSA or PCA of unit-length rows differ this many times more.
UNIT_BALL_ALLOWANCE = 15.0
# A one-hot column then separates two categories as far as two typical numbers lie.
ONE_HOT_WEIGHT = 1.3
# Before any label is seen, a text counts as much as this many numeric columns.
WORDS_WORTH = 200
EMBEDDING_WORTH = 500
# The length of a text's mean word vector, beside its LSA of length 1.
WORD_VECTORS_LENGTH = 0.7

# Diffusion over the graph, as (share that comes from the neighbours, steps). Features
# travel further than scores, which are already sharp, and labels furthest.
FEATURE_DIFFUSION = 0.85, 10
SCORE_DIFFUSION = 0.65, 6
LABEL_DIFFUSION = 0.95, 30
# A link that only one of its two rows chose has this weight, which weakens hubs.
ONE_WAY_LINK = 0.3

# Experts. The ridge penalties are for rows of mean squared length 1.
PENALTIES = {
    "linear": 0.25,
    "self-trained": 1.0,
    "kernel": 0.05,
    "diffused": 0.3,
    "source": 7.0,
    "pairs source": 0.5,
    "pairs": 0.15,
}
# Of the mean variance, added to each column's, so that a dead pixel is not blown up.
VARIANCE_FLOOR = 0.05
# Self-training takes the surest share of a class's rows, and counts their mean as
# this many labels.
PROTOTYPE_SHARE = 0.2
PROTOTYPE_WORTH = 2.5
# Most words are about no class, so their small similarities to a name are damped.
NAME_SIMILARITY_POWER = 1.5
# A catch-all class such as "not oil" is expected to have at least this share of the
# rows, over the root of the number of other classes.
CATCH_ALL_SHARE = 0.8

# The gate.

# A statistic of this many rows counts half, so that a handful cannot sway the gate.
PRIOR_ROWS = 10
# Added to each class's count of labels before its logarithm is taken.
PSEUDO_COUNT = 2.0
# Before any label is seen, a row is expected to have this many tags.
TAGS_PER_ROW = 1.5
# The prior deviation of a task's own log weights and biases from the gate's.
ADJUSTMENT_SPREAD = 0.45
# The most that is added to tags' logits, as F1 is best at a threshold below a half.
TAG_LEAN = 1.4

# The network.

# The first paper's M_C.
USUAL_N_COMPONENTS = 320
# Very wide inputs get a narrower ReLU layer, so that W_T has about this many weights.
MAX_AUTO_WEIGHTS = 400_000
# The smoothed Eq. 1 divides the scores by this, so the default margin is half a logit.
SMOOTHING = 0.2
# At most this share of the ReLU layer carries the linear model.
MAX_LINEAR_SHARE = 0.75
# Times alpha: the ridge penalty of the linear model that training starts from, with
# every row labelled and with none.
ANCHOR_PENALTIES = 0.01, 0.1
# Times alpha: the pull back toward that start. It is weak, as pseudo-labels are smooth.
SMOOTHED_PENALTY = 1e-3
# A source has hard labels, which need a pull this many times stronger.
SOURCE_PULL = 300.0
# The length of a unit's steps on the smoothed loss, at a learning rate of 1.
SMOOTHED_STEP = 0.85
# W_f's steps are this many times longer, over the length of the ReLU units' values.
SHARED_STEP_FACTOR = 4.0
# Adam's first steps would overshoot, so they grow to that length over this many.
WARM_UP_STEPS = 10
# The length of the word scores among the network's inputs, beside the others' of 1.
WORD_SCORES_LENGTH = 0.6
# A labelled row's target is this much the experts' opinion, so that the network does
# not bend around a label that they take for noise.
EXPERTS_SHARE_OF_LABEL = 0.6
