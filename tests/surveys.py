"""One generated survey, written as each platform exports it."""

import csv
import json

import numpy as np

AGREEMENT = [
    "Strongly disagree",
    "Disagree",
    "Neither agree nor disagree",
    "Agree",
    "Strongly agree",
]
STATEMENTS = [
    "I compare prices before buying",
    "I wait for discounts",
    "I stay with brands I know",
    "I pay more for quality",
    "I like trying new products",
    "I read reviews online",
]
HOBBIES = ["Running", "Cycling", "Chess", "Reading", "Arts, crafts and design", "Baking"]
MATRIX_QUESTION = "How much do you agree with these statements?"
HOBBY_QUESTION = "Which hobbies do you have?"


class Survey:
    """Three segments, each of which agrees with two statements and prefers two hobbies."""

    def __init__(self, row_count=240, seed=0):
        rng = np.random.default_rng(seed)
        self.labels = rng.integers(0, 3, row_count)
        is_preferred = self.labels[:, None] == np.arange(6) // 2
        self.ratings = rng.normal(2 + 2.4 * is_preferred, 0.7).round().clip(1, 5).astype(int)
        self.is_undecided = rng.random((row_count, 6)) < 0.04
        self.is_ticked = rng.random((row_count, 6)) < np.where(is_preferred, 0.8, 0.1)
        self.seconds = rng.lognormal(5 + 2 * rng.integers(0, 2, row_count), 0.2).astype(int)
        self.starts = np.datetime64("2024-03-01T00") + rng.integers(
            0, 9 * 86_400, row_count
        ).astype("timedelta64[s]")
        self.weights = rng.lognormal(-0.08, 0.4, row_count).round(3)
        self.browsers = rng.choice(["Chrome", "Safari", "Firefox"], row_count)

    def list_answers(self, row):
        pairs = zip(self.ratings[row], self.is_undecided[row], strict=True)
        return ["Don't know" if is_undecided else AGREEMENT[x - 1] for x, is_undecided in pairs]

    def list_boxes(self, row):
        return [
            hobby * int(ticked) for hobby, ticked in zip(HOBBIES, self.is_ticked[row], strict=True)
        ]

    def format_times(self, row, pattern):
        start = self.starts[row]
        return [time.item().strftime(pattern) for time in (start, start + self.seconds[row])]

    def build_qualtrics_rows(self):
        headings = {
            "StartDate": "Start Date",
            "EndDate": "End Date",
            "Status": "Response Type",
            "IPAddress": "IP Address",
            "Progress": "Progress",
            "Duration (in seconds)": "Duration (in seconds)",
            "Finished": "Finished",
            "ResponseId": "Response ID",
            "LocationLatitude": "Location Latitude",
            "LocationLongitude": "Location Longitude",
            "DistributionChannel": "Distribution Channel",
            "UserLanguage": "User Language",
            **{f"Q1_{i}": f"{MATRIX_QUESTION} - {x}" for i, x in enumerate(STATEMENTS, 1)},
            **{f"Q2_{i}": f"{HOBBY_QUESTION} - {x}" for i, x in enumerate(HOBBIES, 1)},
            "Q3_Page Submit": "Timing - Page Submit",
            "Q3_Click Count": "Timing - Click Count",
            "Q4_Browser": "Browser Meta Info - Browser",
            "weight": "weight",
        }
        rows = [
            [
                *self.format_times(row, "%Y-%m-%d %H:%M:%S"),
                *("IP Address", f"192.0.2.{row % 250}", 100 - row % 7 // 6 * 20, self.seconds[row]),
                *(row % 7 != 6, f"R_{row * 7919:015x}", 40 + row % 9 / 2, -80 - row % 11 / 2),
                *(["anonymous", "email"][row % 2], "EN"),
                *self.list_answers(row),
                *self.list_boxes(row),
                *(self.seconds[row] / 8, 6 + row % 5, self.browsers[row], self.weights[row]),
            ]
            for row in range(len(self.labels))
        ]
        import_ids = [json.dumps({"ImportId": name}, separators=",:") for name in headings]
        return [list(headings), list(headings.values()), import_ids, *rows]

    def build_surveymonkey_rows(self):
        fields = ["Respondent ID", "Collector ID", "Start Date", "End Date", "Custom Data 1"]
        questions = [
            *fields,
            MATRIX_QUESTION,
            *[""] * 5,
            HOBBY_QUESTION,
            *[""] * 5,
            "Any comments?",
        ]
        items = [*[""] * len(fields), *STATEMENTS, *HOBBIES, "Open-Ended Response"]
        rows = [
            [
                *(114_000_000_000 + 37 * row, 428_000_000 + row % 2),
                *self.format_times(row, "%m/%d/%Y %I:%M:%S %p"),  # No day exceeds 12.
                *("", *self.list_answers(row), *self.list_boxes(row)),
                f"Nothing to add to page {row}" * (row % 9 == 0),
            ]
            for row in range(len(self.labels))
        ]
        return [questions, items, *rows]

    def build_google_forms_rows(self):
        header = ["Timestamp", *(f"{MATRIX_QUESTION} [{x}]" for x in STATEMENTS), HOBBY_QUESTION]
        rows = [
            [
                self.format_times(row, "%Y/%m/%d %I:%M:%S %p GMT+1")[0],
                *self.list_answers(row),
                ", ".join(filter(None, self.list_boxes(row))),
            ]
            for row in range(len(self.labels))
        ]
        return [header, *rows]


def write_rows(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path
