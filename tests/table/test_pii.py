import pytest

from covey.table.disclosure.labels import find_disclosable_labels
from covey.table.disclosure.terms import is_disclosable_term

NAME_LABELS = [
    ["Maria Quuxly", "Zed Abb", "Peter Zorn", "Ilka Marsh"],
    ["QUUXLY, MARIA", "ZORN, PETER", "ABB, ZED"],
    ["maria.quuxly", "peter_zorn", "zed.abb"],
    ["Dr. Quuxly", "Mrs Zorn", "Prof. Abb"],
    ["M. Quuxly", "Zorn, P.", "Z. Abb"],
    ["Maria", "Peter", "Jürgen", "Zed"],
    ["Mark", "Rose", "Bill", "Grace"],
    ["Quuxly", "Zornby", "Abbington"],
    ["jquuxly", "pzornby", "asmith"],
    ["Анна Смирнова", "Иван Петров", "Зоряна Квуксова"],
    ["王伟", "李秀英", "欧阳娜娜", "高峰"],
    ["محمد علي", "فاطمة حسن", "خالد العمري"],
    ["佐藤 太郎", "鈴木花子", "김민준"],
    ["राहुल शर्मा", "प्रिया वर्मा"],
    ["Γιώργος Παπαδόπουλος", "דוד כהן"],
]
CONTACT_LABELS = [
    ["web", "shop", "phone", "fair", "post", "Zed <zed@example.com>"],
    ["(202) 555-0143", "202-555-0178", "+44 20 7946 0958", "0171 5550123"],
    ["2025550143", "2025550178", "3125550119"],
    ["12 Elm Street", "Flat 3, 48 Mill Road", "7b Oak Ave, Springfield"],
    ["4417 Quux Vista Apt. 12", "88 Zorn Harbors, Abbton, OH 44101"],
    ["Hauptstraße 5", "14 rue des Lilas", "Via Garibaldi 7"],
    ["000-12-3456", "000-65-4321"],
]
NON_PII_LABELS = [
    ["San Jose", "San Antonio", "Santa Barbara", "Fort Collins"],
    ["Austin", "Charlotte", "Madison", "Paris", "Victoria"],
    ["Home Office", "Small Business", "Grace Period"],
    ["Bloody Mary", "Moscow Mule", "Old Fashioned"],
    ["Oxford Street", "Baker Street", "King's Road"],
    ["0-9999", "10000-19999", "20000-49999"],
    ["3 Way Switch", "2 Gang Socket", "Lamp", "Cable", "Fuse"],
    ["2 Bed Terrace", "3 Bedroom Terrace", "1 King Suite", "2 Room Apt"],
    ["06.00-14.00", "0800-1200", "@home"],
    ["Jan", "April", "May", "June", "August"],
]


@pytest.mark.parametrize("labels", CONTACT_LABELS, ids=lambda labels: labels[0])
def test_contact_details_are_ids(column, labels):
    assert column(labels * 20, name="handled").column_type == "id"


@pytest.mark.parametrize("labels", NON_PII_LABELS, ids=lambda labels: labels[0])
def test_non_pii_labels_are_categories(column, labels):
    assert column(labels * 20, name="handled").column_type in ("category", "ordinal", "cyclic")


@pytest.mark.parametrize("header", ["handled", "Branch Officer", "Assigned To", "Name"])
@pytest.mark.parametrize("labels", NAME_LABELS, ids=lambda labels: labels[0])
def test_names_are_used_but_not_disclosable(column, labels, header):
    assert column(labels * 20, name=header).column_type == "category"
    assert not any(find_disclosable_labels(header, labels))


@pytest.mark.parametrize("labels", [NAME_LABELS[5], *NAME_LABELS[9:11]], ids=lambda x: x[0])
def test_names_overrule_a_non_person_header(labels):
    assert not any(find_disclosable_labels("Region", labels))


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("Phone", ["iPhone", "Samsung", "Pixel", "OnePlus"]),
        ("Street", ["Pave", "Gravel", "Dirt", "Cobble"]),
        ("species", ["Adelie", "Chinstrap", "Gentoo"]),
        ("x", ["North", "South", "East", "West"]),
        ("x", ["Month-to-month", "One year", "blue-collar", "B2", "DSL"]),
        ("x", ["Sri Lanka", "Germany", "Georgia"]),
        ("x", ["Север", "Юг", "Восток"]),
        ("x", ["华北", "华东", "西南"]),
        ("x", ["soltero", "casado", "viudo"]),
        ("customer", ["new", "returning", "lapsed"]),
    ],
)
def test_ordinary_labels_are_used_and_disclosable(column, header, labels):
    assert column(labels * 20, name=header).column_type == "category"
    assert all(find_disclosable_labels(header, labels))


def test_one_name_among_ordinary_labels_is_withheld_alone():
    labels = ["Unassigned", "Help desk", "Peter Zorn"]
    assert find_disclosable_labels("queue", labels) == [True, True, False]


def test_many_distinct_names_are_an_id(column):
    labels = [f"Maria Quux{chr(97 + index % 26)}{chr(97 + index // 26)}" for index in range(40)]
    assert column(labels * 6, name="handled").column_type == "id"
    assert column(labels * 6, kinds={"x": "category"}).column_type == "category"


@pytest.mark.parametrize(
    ("term", "document", "expected"),
    [
        ("refund", "Refund please. Peter", True),
        ("bill", "The bill is wrong.", True),
        ("bill", "It is wrong, says Bill.", False),
        ("brown", "call mark brown today", False),
        ("gravel", "Signed by Peter Gravel", False),
        ("quuxly", "It is late. Quuxly", False),
        ("quuxly", "It is late. Thanks, quuxly", False),
        ("quuxly", "it is late - quuxly", False),
        ("kubectl", "Why does kubectl hang?", True),
        ("asmith", "Reopened for asmith today.", False),
        ("петров", "Посылка опоздала. Иван Петров", False),
        ("посылка", "Посылка опоздала. Иван Петров", True),
        ("王伟", "我要退款。王伟", False),
        ("订单", "我的订单。王伟", True),
    ],
)
def test_term_is_disclosable_unless_used_as_a_name(term, document, expected):
    assert is_disclosable_term(term, [document] * 5) is expected
