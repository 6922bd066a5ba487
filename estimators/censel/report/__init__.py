"""Results as tables and as a page with plots."""
