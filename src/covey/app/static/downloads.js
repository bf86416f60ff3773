// A dialog that offers a result's files, and the command that repeats it.

import { config, downloadFile } from "./client.js";
import { createButton, createSelect, element, enqueueDialogAction, openDialog } from "./widgets.js";

const CHOICE_TEXTS = {
  csv: "CSV",
  xlsx: "Excel",
  parquet: "Parquet",
  duckdb: "DuckDB",
  sqlite: "SQLite",
  postgres: "PostgreSQL",
  bigquery: "BigQuery",
  snowflake: "Snowflake",
  spark: "Spark SQL",
};

// `optionName` names an option whose value the user picks beside the button.
export function createDownload(page, name, title, description, optionName) {
  const field = config.fields[optionName],
    changes = field ? { [optionName]: field.choices[0] } : {};
  const select =
    field &&
    createSelect(
      field.choices.map((choice) => [choice, CHOICE_TEXTS[choice] ?? choice]),
      field.choices[0],
      (value) => (changes[optionName] = value),
      { ariaLabel: `${field.label} of the ${title.toLowerCase()}` },
    );
  const download = () => enqueueDialogAction(() => downloadFile(page, name, changes));
  return element(
    "div.download",
    element("div", element("b", title), element("p.hint", description)),
    select,
    createButton("Download", download, { ariaLabel: `Download the ${title.toLowerCase()}` }),
  );
}

export function openDownloadDialog(result, { command, has_rules: hasRules }) {
  const copyCommand = ({ target }) =>
    enqueueDialogAction(async () => {
      await navigator.clipboard.writeText(command);
      target.textContent = "Copied";
    });
  const content = [
    createDownload(result, "labels", "Labelled file", "Your rows, each with its group.", "format"),
    createDownload(result, "report", "Report", "One page to share. It opens in any browser."),
    createDownload(result, "model", "Model", "Keep it, to put new rows into these groups later."),
    createDownload(
      result,
      "score",
      "Scoring query",
      "SQL that labels rows in your database.",
      "sql_dialect",
    ),
    hasRules &&
      createDownload(
        result,
        "rules",
        "Simple rules",
        "Short, readable SQL that approximates the groups.",
      ),
    element(
      "div.download",
      element(
        "div",
        element("b", "Command that repeats this"),
        element("pre", { tabIndex: 0 }, command),
      ),
      createButton("Copy", copyCommand),
    ),
  ];
  openDialog("Download", content, { style: "medium" });
}
