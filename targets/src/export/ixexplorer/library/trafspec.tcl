# The procedures that every IxExplorer script of trafspec {{ version }} shares. They need Tcl 8.5 or later.
# Nothing here depends on the spec. Keep this file beside the script that sources it.

namespace eval trafspec {
{% include "ixexplorer/numbers.tcl" %}

{% include "ixexplorer/chassis.tcl" %}

{% include "ixexplorer/neighbours.tcl" %}

{% include "ixexplorer/actions.tcl" %}

{% include "ixexplorer/trial.tcl" %}

{% include "ixexplorer/counters.tcl" %}

{% include "ixexplorer/summary.tcl" %}

{% include "ixexplorer/outage.tcl" %}

{% include "ixexplorer/estimates.tcl" %}

{% include "ixexplorer/observations.tcl" %}

{% include "ixexplorer/criteria.tcl" %}

{% include "ixexplorer/search.tcl" %}

{% include "ixexplorer/confirm.tcl" %}

{% include "ixexplorer/procedures.tcl" %}

{% include "ixexplorer/report.tcl" %}

{% include "ixexplorer/runner.tcl" %}
}
