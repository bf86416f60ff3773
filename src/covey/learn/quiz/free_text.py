"""Free-text questions, which the learner grades against a rubric."""

from covey.learn.quiz.question import Question

FREE_TEXT_QUESTIONS = [
    Question(
        "The steps of k-means",
        "Describe how k-means finds its groups, from the start until it stops.",
        rubric=[
            "Choose k, and place k starting centroids, for example on random points.",
            "Assign each point to its nearest centroid.",
            "Move each centroid to the mean of its points.",
            "Repeat those two moves until no point changes group.",
            "The result depends on the start, so try several and keep the best.",
        ],
    ),
    Question(
        "Why unsupervised?",
        "Why is clustering called unsupervised, and what does that mean for checking a result?",
        rubric=[
            "The data comes with no labels: nobody has said which group a row belongs to.",
            "The groups come only from how alike the rows are, under a distance that you choose.",
            "A classifier, in contrast, learns from examples whose right answers are known.",
            "With no right answers to compare, you judge by separation, stability and usefulness.",
        ],
    ),
    Question(
        "k-means against DBSCAN",
        "Compare k-means with DBSCAN. When would you choose each?",
        rubric=[
            "k-means is given k. DBSCAN is given a radius and a minimum, and finds the number.",
            "k-means makes compact, roundish groups. DBSCAN follows dense regions of any shape.",
            "k-means places every point, so strays pull its centroids. DBSCAN calls them noise.",
            "DBSCAN struggles when groups differ in density, as no one radius suits them all.",
            "Choose k-means for a set number of segments, and DBSCAN for odd shapes or strays.",
        ],
    ),
    Question(
        "A shop's customers",
        "A shop has a year of till records with loyalty card numbers. How would you divide its "
        "customers into segments that it can act on?",
        rubric=[
            "Make one row a customer, such as days since the last visit, visits and total spend.",
            "Scale the columns, so that spend does not drown the rest. Leave out the card number.",
            "Cluster, choosing the number of groups by an elbow, a silhouette or the shop's need.",
            "Check that the groups hold on another sample, and are not just slices of one crowd.",
            "Describe each group in plain words and give it an action, such as a win-back offer.",
        ],
    ),
]
