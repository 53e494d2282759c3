######### The results that criteria name #########
# This follows runtime/src/judge/observations.rs. Each result becomes an estimate.

proc observe {result} {
    variable observations
    if {![dict exists $observations $result]} {
        lassign $result command text step metric subject place mark
        set estimate [$command $step $metric $subject $place [expr {$mark eq "everything"}]]
        dict set observations $result $estimate
        set reading $estimate
        if {[hasValue $estimate]} { set reading [value [viewOf $estimate]] }
        dict set ::trafspec::readings $text [list $metric $reading]
    }
    dict get $observations $result
}

# Reads a result of these packet groups of the trial at `step`, at one port or at `any`.
proc trialResult {step metric groups at countsEverything} {
    variable trials
    if {![dict exists $trials $step]} { return {invalid "the step that gives it was not run"} }
    set trial [dict get $trials $step]
    lappend ::trafspec::stepFaults {*}[dict get $trial faults]
    if {![llength $groups]} { return {invalid "nothing was sent"} }
    lappend ::trafspec::doubtsOfPass {*}[actionsUnmetBy $trial $groups $at] {*}[dict get $trial stretches]
    set summary [summarise $trial $groups $at]
    withEvidence [readingOf $summary $metric] $summary $metric $countsEverything
}

# Holds a reading to the frames behind it, and adds the details that comparisons ask for.
proc withEvidence {reading summary metric countsEverything} {
    lappend ::trafspec::doubts {*}[doubtsOf $summary $metric]
    if {[lindex $reading 0] ne "value"} { return $reading }
    if {$metric eq "outage"} { set reading [withStraysInOutage $reading $summary] }
    if {![regexp $::trafspec::deliveries $metric]} { return [failIf {*}[missingEvidence $summary $metric] $reading] }
    set isLoss [expr {$metric in {lost loss}}]
    set isDue [expr {[dict get $summary due] > 0}]
    set details [dict create isOfNoArrivals [operate == [dict get $summary received] {0 0}]]
    if {!$isLoss && $isDue} { dict set details isEmptyBaseline [dict get $details isOfNoArrivals] }

    set strays [straysOf $summary $isLoss]
    if {[high $strays] == 0} { return [linsert $reading end $details] }
    set measured [viewOf $reading]
    set counted [viewOf [readingOf [withMoreReceived $summary $strays $isLoss] $metric]]
    set nothing [viewOf [readingOf [dict replace $summary received {0 0} rxBytes {0 0}] $metric]]
    lappend details counted $counted nothing $nothing withStrays 1
    lappend details least [operate min $measured $counted] most [operate max $measured $counted]
    lappend details nothingOrMeasured [expr {[low $strays] > 0 ? $nothing : [hull $nothing $measured]}]
    if {!$isLoss} { lappend details countsArrivals 1 }
    if {!$isLoss && ($countsEverything || !$isDue)} {
        lappend details mayForbidExtras 1
        if {[low $strays] > 0} { lappend details forbidsExtras 1 }
    }
    linsert $reading end $details
}

# The counters do not show which lost frames went astray, so an outage may have been none at all.
proc withStraysInOutage {reading summary} {
    if {[high [straysOf $summary 1]] == 0} { return $reading }
    set measured [viewOf $reading]
    set counted [list 0 [high $measured]]
    set details [list counted $counted nothing $measured nothingOrMeasured $measured withStrays 1]
    lappend details least $counted most $measured
    linsert $reading end $details
}

# Counts the frames of these streams that came, or may have come, and are not received.
proc straysOf {summary isLoss} {
    dict with summary {}
    set strays [rangeSum $misdirected $corrupted [list 0 $unknown]]
    # A duplicate never makes up for a loss.
    if {$isLoss} { return [operate min $strays [lostFrames $summary]] }
    rangeSum $strays $duplicates
}

proc withMoreReceived {summary frames isLoss} {
    dict with summary {}
    addTo summary received $frames
    if {$isLoss} { dict set summary received [operate min [dict get $summary received] [exactly $due]] }
    # The sizes of strays are not counted, so they are taken to have the mean size of the frames that were sent.
    addTo summary rxBytes [operate multiply $frames [scaled $txBytes [over 1 [largest $sent 1]]]]
    return $summary
}

# Reads a result of the measure at `step`: of these members, or of `all`. `load` is a step of `frame_loss`.
proc measureResult {step metric members load countsEverything} {
    variable measures
    if {![dict exists $measures $step]} { return {invalid "the step that gives it was not run"} }
    set outcome [dict get $measures $step]
    if {[dict get $outcome invalid] ne ""} {
        lappend ::trafspec::stepFaults [dict get $outcome invalid]
        return [list invalid [dict get $outcome invalid]]
    }
    set leaked [dict get $outcome leaked]
    if {[high $leaked]} { lappend ::trafspec::doubts "frames that a port did not recognise may be denied `background`" }
    set estimate [readMeasure $outcome $metric $members $load $countsEverything]
    failIf $leaked "`background` with `to = none` got through in a trial of the search" $estimate
}

proc readMeasure {outcome metric members load countsEverything} {
    if {![dict exists $outcome rows $load]} { return {invalid "that step was not run"} }
    if {![llength $members]} { return {invalid "nothing was sent"} }
    # Each member's longest burst was found in another trial, so their sum never passed.
    set isOfBursts [expr {[dict get $outcome measure procedure] eq "back_to_back"}]
    if {$isOfBursts && [llength $members] > 1 && [llength $members] == [llength [dict get $outcome measure members]]} {
        set members all
    }
    set rows {}
    foreach member $members { lappend rows [dict get $outcome rows $load $member] }
    set row [lindex $rows 0]
    if {[llength $rows] > 1} { set row [joinRows $rows] }
    if {[dict exists $row doubt $metric]} { lappend ::trafspec::doubts [dict get $row doubt $metric] }
    set reading [rowReading $row $metric]
    if {[lindex $reading 0] ne "value"} { return $reading }
    if {[dict exists $row incomplete $metric]} {
        return {fail "a tagged frame was lost, and the mean of the others says nothing of it"}
    }
    if {[dict exists $row summary]} { return [withEvidence $reading [dict get $row summary] $metric $countsEverything] }
    searchFigure $row $metric [viewOf $reading]
}

# Widens a figure by what its search left open.
proc searchFigure {row metric range} {
    set found [low $range]
    if {[dict exists $row slack $metric]} { set range [rangeSum $range [dict get $row slack $metric]] }
    if {[dict exists $row confirmed $metric]} {
        lappend ::trafspec::doubts "the trial that passed did not send all the values of the fields that vary, and one\
            that did passed only at a lower rate; raise `duration`"
        lset range 0 [times $found [dict get $row confirmed $metric]]
    }
    if {[dict exists $row heavyLoss]} {
        lappend ::trafspec::doubts "a stream lost more than `loss` at this rate, though all of them together did not"
        lset range 0 [smallest [low $range] [times $found [minus 1 [dict get $row heavyLoss]]]]
        # Such a figure is no longer the line rate, even beside another.
        if {[dict exists $row ceiling $metric]} { lset range 1 [dict get $row ceiling $metric] }
    }
    if {[dict exists $row endedUnclean]} {
        lappend ::trafspec::doubts "the search ended at a trial that was not clean, or had frames that a port did not\
            recognise, so the device may forward more"
        lset range 1 $::trafspec::unbounded
    }
    # If no trial passed, there is no figure once one is not clean, or loses frames at any rate.
    if {[dict exists $row mayHaveNoValue]} { return [perhaps [value $range]] }
    if {![dict exists $row ceiling $metric]} { return [value $range] }
    list value {*}$range [list ceiling [list [low $range] [dict get $row ceiling $metric]]]
}

proc joinRows {rows} {
    foreach row $rows { if {[dict exists $row noValue]} { return $row } }
    set joined [lindex $rows 0]
    foreach metric {load frames tagged_latency tagged_jitter buffer_frames buffer_time} {
        dict set joined figures $metric {invalid "ask for the whole, or for one stream"}
    }
    foreach row [lrange $rows 1 end] {
        if {[dict exists $row endedUnclean]} { dict set joined endedUnclean 1 }
        if {[dict exists $row heavyLoss]} {
            set losses [dict get $row heavyLoss]
            if {[dict exists $joined heavyLoss]} { lappend losses [dict get $joined heavyLoss] }
            dict set joined heavyLoss [largest {*}$losses]
        }
        foreach metric {pps bps share} {
            if {[lindex [rowReading $row $metric] 0] ne "value"} continue
            set sum [lrange [dict get $joined figures $metric] 1 2]
            if {[dict exists $row slack $metric]} { set sum [rangeSum $sum [dict get $row slack $metric]] }
            dict set joined figures $metric [value [rangeSum $sum [lrange [dict get $row figures $metric] 1 2]]]
        }
        if {[dict exists $row summary]} {
            dict set joined summary [joinSummaries [dict get $joined summary] [dict get $row summary] largest]
        }
    }
    return $joined
}

proc rowReading {row metric} {
    if {[dict exists $row noValue]} { return [dict get $row noValue] }
    if {[dict exists $row figures $metric]} { return [dict get $row figures $metric] }
    if {[dict exists $row summary]} { return [readingOf [dict get $row summary] $metric] }
    return {invalid "the procedure did not find this"}
}
