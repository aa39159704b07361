"""ROC curves as a picture."""

from collections.abc import Mapping

import altair as alt
import vl_convert

from qa_monitor.surveillance.accuracy import Accuracy


def roc_png(by_model: Mapping[str, Accuracy]) -> bytes:
    """One panel for each class, with a dot where the model's threshold lies."""
    rows = []
    for model, found in by_model.items():
        for artefact, of_class in found.classes.items():
            panel = {"model": model, "class": artefact.label}
            rows += [panel | {"x": x, "y": y, "step": step} for step, (x, y) in enumerate(of_class.roc)]
            if of_class.sensitivity and of_class.specificity:
                rows.append(panel | {"x": 1 - of_class.specificity.value, "y": of_class.sensitivity.value, "step": -1})
    unit = alt.Scale(domain=[0, 1], padding=6)
    base = alt.Chart(width=200, height=200).encode(
        alt.X("x:Q", title="1 − specificity", scale=unit),
        alt.Y("y:Q", title="Sensitivity", scale=unit),
        alt.Color("model:N", title="Model"),
    )
    curves = base.mark_line().encode(order="step:Q").transform_filter("datum.step >= 0")
    thresholds = base.mark_circle(size=90, opacity=1).transform_filter("datum.step < 0")
    chart = alt.layer(curves, thresholds, data={"values": rows}).facet(alt.Facet("class:N", title=None), columns=3)
    return vl_convert.vegalite_to_png(chart.to_dict(), scale=2, allowed_base_urls=[])
