"""What every page uses: access, filters, tables and forms."""
