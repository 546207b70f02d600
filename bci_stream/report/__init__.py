"""Self-contained HTML reports, and the plots that they share."""
