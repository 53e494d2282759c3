######### Judging criteria #########
# A condition is a list of an operator and its operands. False is 0 and true is 1, so a comparison of ranges is a range
# too, and a criterion passes only if it is true whatever the counters leave open.

# Gives the criterion with its `verdict`, its `reason` and the `results` that it read.
proc judge {criterion} {
    variable readings {}
    variable doubts {}
    variable stepFaults {}
    variable straysDecide 0
    variable unmetActions {}
    set criterion [dict merge {binding "" file "" line null observed "" bound ""} $criterion]
    set reading [evaluate [dict get $criterion condition]]
    set reason ""
    if {[llength $stepFaults]} {
        set reading [list invalid [lindex $stepFaults 0]]
    }
    if {$reading eq {value 1 1} && [llength $unmetActions]} { set reading [list invalid [lindex $unmetActions 0]] }
    switch -glob $reading {
        "value 1 1" { set verdict pass }
        "value 0 0" {
            set verdict fail
            if {$straysDecide} { set reason "misdirected, corrupted and repeated frames have arrived too" }
        }
        "value *" {
            set verdict invalid
            set reason [join [linsert [lsort -unique $doubts] 0 "the counters leave it open"] "; "]
        }
        default { lassign $reading verdict reason }
    }
    dict replace $criterion verdict $verdict reason $reason results $readings
}

# `wanted` is the truth at which this part helps the criterion to pass. `view` says how results are read:
#
#   measured    as the counters give them
#   nothing     as if no frame had arrived
#   strays      as if all else that came, or may have come, had been received too
#   sureStrays  the same, without the frames in doubt
#   either      anywhere from `measured` to `sureStrays`
#   ceiling     with a search's ceiling as a mere bound
proc evaluate {expression {wanted 1} {view measured}} {
    set operands [lassign $expression operator]
    switch $operator {
        number { return [value [exactly [lindex $operands 0]]] }
        notMeasured { return [list invalid [lindex $operands 0]] }
        trialResult - measureResult {
            set reading [$operator $view {*}[lassign [lrange $operands 0 4] text]]
            if {$view eq "measured"} { dict set ::trafspec::readings $text [list [lindex $operands 2] $reading] }
            return $reading
        }
        not { set wanted [expr {!$wanted}] }
    }
    set reading [applyOperator $operator $operands $wanted $view]
    if {$view ne "measured" || $operator ni {< > <= >= == != near nearShare}} { return $reading }

    set results [resultsIn $expression]
    if {[lindex $reading 0] eq "value" && [comparesNoArrivals $expression]} {
        return {fail "nothing arrived of any of the results that it compares"}
    }
    if {[lindex $reading 0] eq "value" && [setsResultsAgainstEachOther $expression {^(received|rx\..*|lost|loss)$}]
        && [scalesEmptyBaseline $expression]} {
        return {fail "nothing arrived of a result that it scales, so that sets no limit"}
    }
    set isMet [expr {$operator in {== near nearShare} && $reading eq {value 1 1}}]
    if {[lsearch -index 0 $results measureResult] >= 0 && !$isMet && ![setsResultsAgainstEachOther $expression]} {
        set reading [applyOperator $operator $operands $wanted ceiling]
    }
    set helpful [value [exactly $wanted]]
    if {$reading ne $helpful || [lsearch -regexp -index 3 $results {^(received|rx\..*|lost|loss)$}] < 0} {
        return $reading
    }
    # A comparison that would hold if nothing had come is a limit, against which a frame counts however it comes.
    if {[applyOperator $operator $operands $wanted nothing] eq $helpful} {
        set reading [applyOperator $operator $operands $wanted strays]
    }
    if {$reading eq $helpful && $operator in {< > <= >=}} {
        # Each result is tried with and without its own strays, so that those of one cannot excuse another's.
        if {[applyOperator $operator $operands $wanted either] ne $helpful} {
            set reading [value [exactly [expr {!$wanted}]]]
        }
    } elseif {$reading eq $helpful && [forbidsExtras $operator $results $wanted]} {
        set reading [applyOperator $operator $operands $wanted sureStrays]
    }
    if {$reading ne $helpful} { set ::trafspec::straysDecide 1 }
    return $reading
}

# Results that count received or lost frames are all alike on a device that drops everything, which proves nothing.
proc comparesNoArrivals {expression} {
    set deliveries {^(received|rx\..*|lost|loss)$}
    if {![setsResultsAgainstEachOther $expression $deliveries]} { return 0 }
    foreach result [resultsIn $expression $deliveries] {
        if {[evaluate [lreplace $result 3 3 received] 1 ceiling] ne {value 0 0}} { return 0 }
    }
    return 1
}

# `a.received >= 90% * b.received` holds for any `a` if nothing of `b` arrived.
proc scalesEmptyBaseline {expression} {
    set operands [lassign $expression operator]
    if {$operator in {number notMeasured trialResult measureResult}} { return 0 }
    foreach operand $operands { if {[scalesEmptyBaseline $operand]} { return 1 } }
    set isScaled [expr {$operator eq "multiply" && [lsearch -index 0 $operands number] >= 0
        || $operator eq "divide" && [lindex $operands 1 0] eq "number"}]
    set results [resultsIn $expression]
    if {!$isScaled || ![llength $results] || $results ne [resultsIn $expression {^(received|rx\..*)$}]} { return 0 }
    foreach result $results {
        if {[evaluate [lreplace $result 3 3 loss] 1 ceiling] ne {value 1 1}} { return 0 }
    }
    return 1
}

# `s.received == 10` asks for sound frames. A `~=`, or an equality about a port or `all`, also limits what else comes.
proc forbidsExtras {operator results wanted} {
    set asksForEqual [expr {$operator eq "!=" ? !$wanted : $wanted}]
    if {!$asksForEqual} { return 0 }
    if {$operator in {near nearShare}} { return 1 }
    foreach result $results { if {[lindex $result 6] eq "everything"} { return 1 } }
    return 0
}

# Two searches that both reached line rate are equal, and are then compared by their figures.
proc setsResultsAgainstEachOther {expression {metrics .}} {
    set operands [lassign $expression operator]
    if {$operator in {number notMeasured trialResult measureResult}} { return 0 }
    if {$operator in {< > <= >= == != near nearShare subtract divide}
        && [llength [resultsIn [lindex $operands 0] $metrics]]
        && [llength [resultsIn [lindex $operands 1] $metrics]]} { return 1 }
    foreach operand $operands { if {[setsResultsAgainstEachOther $operand $metrics]} { return 1 } }
    return 0
}

# `metrics` is a regular expression for the names of the results that are wanted.
proc resultsIn {expression {metrics .}} {
    switch [lindex $expression 0] {
        number - notMeasured { return {} }
        trialResult - measureResult { return [lsearch -all -inline -regexp -index 3 [list $expression] $metrics] }
    }
    set results {}
    foreach operand [lrange $expression 1 end] { lappend results {*}[resultsIn $operand $metrics] }
    return $results
}

proc applyOperator {operator operands wanted view} {
    set readings {}
    foreach operand $operands { lappend readings [evaluate $operand $wanted $view] }
    set true {value 1 1}
    set false {value 0 0}
    if {$operator eq "or" && $true in $readings} { return $true }
    if {$operator eq "and" && $false in $readings} { return $false }
    if {$operator eq "if" && [lindex $readings 0] eq $true} { return [lindex $readings 1] }
    if {$operator eq "if" && [lindex $readings 0] eq $false} { return [lindex $readings 2] }
    set invalid [lsearch -inline -exact -index 0 $readings invalid]
    if {$invalid ne ""} { return $invalid }
    set failed [lsearch -inline -exact -index 0 $readings fail]
    if {$failed ne ""} {
        # What is still open might have made the failed operand needless.
        if {$operator in {or if} && {value 0 1} in $readings} { return {value 0 1} }
        return $failed
    }
    set ranges {}
    foreach reading $readings { lappend ranges [lrange $reading 1 2] }
    if {$operator eq "divide"} {
        set divisor [lindex $ranges 1]
        if {$divisor eq {0 0}} { return {fail "it divides by zero"} }
        if {![isBelow 0 [low $divisor]] && ![isBelow [high $divisor] 0]} { return {invalid "it may divide by zero"} }
    }
    value [operate $operator {*}$ranges]
}

proc operate {operator args} {
    lassign $args a b c
    switch $operator {
        add { rangeSum {*}$args }
        subtract { atCorners minus $a $b }
        multiply { atCorners times $a $b }
        divide { atCorners over $a $b }
        negate { atCorners minus {0 0} $a }
        abs { atEnds largest [list $a [operate negate $a] {0 0}] }
        min - and { atEnds smallest $args }
        max - or { atEnds largest $args }
        not { atCorners minus {1 1} $a }
        if { list [smallest [low $b] [low $c]] [largest [high $b] [high $c]] }
        < { list [isBelow [high $a] [low $b]] [isBelow [low $a] [high $b]] }
        > { operate < $b $a }
        >= { operate not [operate < $a $b] }
        <= { operate not [operate < $b $a] }
        == { operate and [operate >= $a $b] [operate <= $a $b] }
        != { operate not [operate == $a $b] }
        near { operate <= [operate abs [operate subtract $a $b]] $c }
        nearShare { operate near $a $b [operate multiply $c [operate abs $b]] }
        default { error "there is no operator `$operator`" }
    }
}

# Reads a result of these packet groups of the trial at `step`, at one port or at `any`.
proc trialResult {view step metric groups at} {
    variable trials
    if {![dict exists $trials $step]} { return {invalid "the step that gives it was not run"} }
    set trial [dict get $trials $step]
    lappend ::trafspec::stepFaults {*}[dict get $trial faults]
    if {![llength $groups]} { return {invalid "nothing was sent"} }
    lappend ::trafspec::unmetActions {*}[actionsUnmetBy $trial $groups $at]
    set summary [summarise $trial $groups $at]
    lappend ::trafspec::doubts {*}[doubtsOf $summary $metric]
    set reading [readingOf [inView $view $summary $metric] $metric]
    if {$metric eq "outage" && [lindex $reading 0] eq "value"} { return [worstOutage $trial $groups $at] }
    return $reading
}

proc inView {view summary metric} {
    set isLoss [expr {$metric in {lost loss}}]
    if {!$isLoss && $metric ne "received" && ![string match rx.* $metric]} { return $summary }
    switch $view {
        nothing { dict replace $summary received {0 0} rxBytes {0 0} }
        strays - sureStrays - either { withStrays $summary $view $isLoss }
        default { return $summary }
    }
}

# Reads a result of the measure at `step`: of these members, or of `all`. `load` is a step of `frame_loss`.
proc measureResult {view step metric members load} {
    variable measures
    if {![dict exists $measures $step]} { return {invalid "the step that gives it was not run"} }
    set outcome [dict get $measures $step]
    if {[dict get $outcome invalid] ne ""} {
        lappend ::trafspec::stepFaults [dict get $outcome invalid]
        return [list invalid [dict get $outcome invalid]]
    }
    if {![dict exists $outcome rows $load]} { return {invalid "that step was not run"} }
    if {![llength $members]} { return {invalid "nothing was sent"} }
    set rows {}
    foreach member $members { lappend rows [dict get $outcome rows $load $member] }
    set row [lindex $rows 0]
    if {[llength $rows] > 1} { set row [joinRows $rows] }
    if {[dict exists $row summary]} {
        lappend ::trafspec::doubts {*}[doubtsOf [dict get $row summary] $metric]
        dict set row summary [inView $view [dict get $row summary] $metric]
    }
    if {[dict exists $row doubt $metric]} { lappend ::trafspec::doubts [dict get $row doubt $metric] }
    set reading [rowReading $row $metric]
    if {[dict exists $row incomplete $metric] && [lindex $reading 0] eq "value"} {
        return {fail "a tagged frame was lost, and the mean of the others says nothing of it"}
    }
    if {[dict exists $row slack $metric] && [lindex $reading 0] eq "value"} {
        set reading [value [rangeSum [lrange $reading 1 2] [dict get $row slack $metric]]]
    }
    if {[dict exists $row endedUnclean] && [lindex $reading 0] eq "value" && [dict exists $row figures $metric]} {
        lappend ::trafspec::doubts "the search ended at a trial that was not clean, so the device may forward more"
        lset reading 2 $::trafspec::unbounded
    }
    if {$view eq "ceiling" && [dict exists $row ceiling $metric] && [lindex $reading 0] eq "value"} {
        lset reading 2 [dict get $row ceiling $metric]
    }
    return $reading
}

proc joinRows {rows} {
    foreach row $rows { if {[dict exists $row noValue]} { return $row } }
    set joined [lindex $rows 0]
    foreach metric {load tagged_latency tagged_jitter buffer_frames buffer_time} {
        dict set joined figures $metric {invalid "ask for the whole, or for one stream"}
    }
    foreach row [lrange $rows 1 end] {
        if {[dict exists $row endedUnclean]} { dict set joined endedUnclean 1 }
        foreach metric {pps bps share frames} {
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
