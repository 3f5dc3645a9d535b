"""What the pages share: access, filters, tables, charts and forms."""
