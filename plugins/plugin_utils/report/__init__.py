"""The HTML report: its figures, its drawings, and the page that holds them."""
