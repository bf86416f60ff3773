// A dialog that pages through the rows of one group.

import { callApi, formatCount } from "./dom.js";
import { patchChildren } from "./patch.js";
import { createButton, createSelect, element, enqueueDialogAction, openDialog } from "./widgets.js";

const ORDERS = [
  ["file", "As in the file"],
  ["unusual", "Most unusual first"],
  ["uncertain", "Least certain first"],
];

export function openRowsDialog({ id, version, view }, clusterId = view.clusters[0]?.id ?? -1) {
  const query = { id, version, cluster: clusterId, order: "file", page: 0 };
  const clusters = view.clusters.map(({ id, name }) => [id, `${id} · ${name}`]);
  if (view.noise_count) clusters.push([-1, "In no group"]);
  const pager = element("div.row.pager"),
    grid = element("div.grid", { tabIndex: 0, role: "region", ariaLabel: "Rows" });

  const loadRows = (changes) =>
    enqueueDialogAction(async () => {
      const page = await callApi("rows", Object.assign(query, { page: 0 }, changes));
      const createStep = (text, offset, isAvailable) =>
        createButton(text, () => isAvailable && loadRows({ page: query.page + offset }), {
          ariaDisabled: !isAvailable,
        });
      const range = [page.first_index + 1, page.first_index + page.rows.length];
      const rangeText = `${range.map((n) => n.toLocaleString("en")).join(" to ")} of `;
      patchChildren(pager, [
        element(
          "span.hint",
          { role: "status" },
          page.row_count > 0 && rangeText,
          formatCount(page.row_count, "row"),
        ),
        createStep("Previous", -1, query.page > 0),
        createStep("Next", 1, query.page + 1 < page.page_count),
      ]);
      const headings = ["Row", ...page.headings];
      if (page.hidden_column_count)
        headings.push(`and ${formatCount(page.hidden_column_count, "more column")}`);
      const createRow = (cells) =>
        element(
          "tr",
          cells.map((cell) => element("td", cell)),
        );
      grid.replaceChildren(
        element(
          "table",
          element(
            "thead",
            element(
              "tr",
              headings.map((text) => element("th", { scope: "col" }, text)),
            ),
          ),
          element("tbody", page.rows.map(createRow)),
        ),
      );
      grid.scrollTop = 0;
    });

  const controls = element(
    "div.row",
    element(
      "label",
      "Group ",
      createSelect(clusters, clusterId, (value) => loadRows({ cluster: +value })),
    ),
    element(
      "label",
      "Order ",
      createSelect(ORDERS, "file", (order) => loadRows({ order })),
    ),
    element("span.spacer"),
    pager,
  );
  openDialog("Rows", [controls, grid], { style: "wide" });
  loadRows({});
}
