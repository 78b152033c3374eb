"""The report for a reviewer, as a page, a pull request's comment or a notebook cell."""
