"""The report's HTML sections: text, tables and bar charts."""
