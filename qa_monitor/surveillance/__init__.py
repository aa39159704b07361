"""The one place that counts: prevalence, control charts and alerts."""
