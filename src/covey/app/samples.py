"""The synthetic tables that the start page offers."""

from dataclasses import dataclass

from covey.app.documents import Keywords


@dataclass(frozen=True)
class Sample:
    title: str
    description: str
    filename: str
    writer_name: str  # A function of `covey.table.demo_data`, which only the worker imports.
    customer_count: int
    options: Keywords


SAMPLES = {
    "customers": Sample(
        "Customers",
        "5,000 made-up customers, one row each, and whether they left.",
        "synthetic-customers.csv",
        "write_customers",
        5000,
        {"describe": ("churned",)},
    ),
    "purchases": Sample(
        "Purchases",
        "A made-up shop's year of orders, many rows per customer.",
        "synthetic-purchases.csv",
        "write_purchases",
        1500,
        {},
    ),
}
