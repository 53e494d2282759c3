######### Judging criteria #########
# A condition is a list of an operator and its operands. The rules are those of runtime/src/judge/evaluate.rs, applied
# to ranges: a criterion passes only if it is true, and fails only if it is not, whatever the counters leave open.
# The operator `convert` multiplies by the factor between two units, such as bytes and bits.

# The names of the results that say how much was delivered, or how much was not.
variable deliveries {^(received|rx\..*|lost|loss)$}

# Gives the criterion with its `verdict`, its `reason` and the `results` that it read.
proc judge {criterion} {
    variable observations {}
    variable readings {}
    variable doubts {}
    variable stepFaults {}
    variable doubtsOfPass {}
    set criterion [dict merge {binding "" file "" line null observed "" bound ""} $criterion]
    set estimate [evaluate [dict get $criterion condition] 0]
    if {[llength $stepFaults]} { set estimate [list invalid [lindex $stepFaults 0]] }
    if {[isSurely 1 $estimate] && [llength $doubtsOfPass]} { set estimate [list invalid [lindex $doubtsOfPass 0]] }
    if {![hasValue $estimate]} {
        lassign $estimate verdict reason
    } elseif {[isSurely 1 $estimate]} {
        lassign pass verdict reason
    } elseif {![high [viewOf $estimate]]} {
        lassign fail verdict reason
    } else {
        lassign [leftOpen] verdict reason
    }
    dict replace $criterion verdict $verdict reason $reason results $readings
}

proc leftOpen {} {
    list invalid [join [linsert [lsort -unique $::trafspec::doubts] 0 "the counters leave it open"] "; "]
}

# `mayBeInverted` says whether the criterion could pass because this part of it is false.
proc evaluate {expression mayBeInverted} {
    set operands [lassign $expression operator]
    switch $operator {
        number { return [value [exactly [lindex $operands 0]]] }
        notMeasured { return [list invalid [lindex $operands 0]] }
        trialResult - measureResult { return [observe $expression] }
    }
    set estimates {}
    foreach operand $operands {
        lappend estimates [evaluate $operand [expr {$mayBeInverted || $operator ni {and or}}]]
    }
    if {$operator eq "if"} { return [choose {*}$estimates] }
    if {$operator in {and or}} { return [joinConditions $operator $estimates] }
    set undecided [firstUndecided $estimates]
    if {$undecided ne ""} { return $undecided }
    if {[isComparison $operator]} {
        set estimate [compare $expression $estimates $mayBeInverted]
    } else {
        set estimate [calculate $operator $estimates]
    }
    if {[lsearch -exact -index 0 $estimates maybe] >= 0} { return [perhaps $estimate] }
    return $estimate
}

proc isComparison {operator} { expr {$operator in {< > <= >= == != near nearShare}} }

# Where one operand would fail and another is invalid, the device gets the benefit of the doubt.
proc firstUndecided {estimates} {
    set invalid [lsearch -inline -exact -index 0 $estimates invalid]
    if {$invalid ne ""} { return $invalid }
    lsearch -inline -exact -index 0 $estimates fail
}

proc choose {condition yes no} {
    if {![hasValue $condition]} { return $condition }
    if {![isExact [viewOf $condition]]} { return [leftOpen] }
    set chosen [expr {[low [viewOf $condition]] ? $yes : $no}]
    if {[lindex $condition 0] eq "maybe"} { return [perhaps $chosen] }
    return $chosen
}

# A true side decides `or`, and a false side decides `and`, even if the other side has no value.
proc joinConditions {operator estimates} {
    set decisive [expr {$operator eq "or"}]
    set truths {}
    foreach estimate $estimates {
        if {[isSurely $decisive $estimate]} { return $estimate }
        if {[hasValue $estimate]} { lappend truths [viewOf $estimate] }
    }
    set undecided [firstUndecided $estimates]
    if {[lindex $undecided 0] eq "fail" && $decisive in [concat {*}$truths]} {
        return [perhaps [value [exactly $decisive]]]
    }
    if {$undecided ne ""} { return $undecided }
    set estimate [value [operate $operator {*}$truths]]
    if {[lsearch -exact -index 0 $estimates maybe] >= 0} { return [perhaps $estimate] }
    return $estimate
}

proc compare {expression sides mayBeInverted} {
    set operator [lindex $expression 0]
    set truth [inView measured $operator $sides]
    if {$operator in {near nearShare} && [isBelow [low [viewOf [lindex $sides 2]]] 0]} {
        if {[isBelow [high [viewOf [lindex $sides 2]]] 0]} { return {fail "a tolerance cannot be negative"} }
        return [leftOpen]
    }
    # A search that reached line rate equals that rate, and two such searches are compared by their figures.
    set isMet [expr {$truth eq [exactly [expr {$operator ne "!="}]] && $operator ni {< > <= >=}}]
    if {[anyHas ceiling $sides] && !$isMet && ![relatesResults $expression]} {
        set truth [inView ceiling $operator $sides]
    }
    set estimate [value $truth]
    if {![isExact $truth]} { set estimate [perhaps $estimate] }
    if {[anyHas counted $sides]} { set estimate [checkStrays $operator $sides $estimate $mayBeInverted] }
    if {[relatesResults $expression $::trafspec::deliveries]} {
        set why "nothing arrived of a result that it scales, so that sets no limit"
        set estimate [failIf [scalesEmptyBaseline $expression] $why $estimate]
        # Results that count received or lost frames are all alike on a device that drops everything.
        set nothingArrived [holdsOfAll isOfNoArrivals [resultsIn $expression $::trafspec::deliveries]]
        set estimate [failIf $nothingArrived "nothing arrived of any of the results that it compares" $estimate]
    }
    return $estimate
}

# Fails a comparison that comes out as it does only because frames that arrived are not counted as received.
proc checkStrays {operator sides estimate mayBeInverted} {
    set left {}
    set mayFail 0
    foreach holds [lsort -unique [viewOf $estimate]] {
        set stands [standsWithStrays $operator $sides $holds]
        # A plain `lost == 0` that is false needs no other reason to fail.
        if {!$holds && !$mayBeInverted && ![anyHas countsArrivals $sides]} { set stands {1 1} }
        if {[high $stands]} { lappend left $holds }
        if {![low $stands]} { set mayFail 1 }
    }
    if {![llength $left]} { return {fail "misdirected, corrupted and repeated frames have arrived too"} }
    if {$mayFail} { return [list maybe [lindex $left 0] [lindex $left end]] }
    return $estimate
}

proc standsWithStrays {operator sides holds} {
    set holds [exactly $holds]
    if {$operator in {< > <= >=}} {
        # Each result is tried with and without its own strays, so that those of one cannot excuse another's.
        lassign $sides a b
        set one [operate $operator [viewOf $a least] [viewOf $b most]]
        set other [operate $operator [viewOf $a most] [viewOf $b least]]
        return [operate and [operate == $one $holds] [operate == $other $holds]]
    }
    # `s.received == 10` asks for sound frames. An equality also limits what else comes if it would hold with no
    # arrivals, if it is a `~=`, or if it is about a port or `all`.
    set forbidsExtras [list [anyHas forbidsExtras $sides] [anyHas mayForbidExtras $sides]]
    set emptyView nothingOrMeasured
    if {[resultsWithStrays $sides] == 1} {
        # If that result has no strays after all, the comparison stands anyway.
        set forbidsExtras [exactly [high $forbidsExtras]]
        set emptyView nothing
    }
    if {$operator in {near nearShare}} { set forbidsExtras {1 1} }
    set areEqual [operate == $holds [exactly [expr {$operator ne "!="}]]]
    set holdsIfEmpty [operate == [inView $emptyView $operator $sides] $holds]
    set isLimit [operate or [operate and $areEqual $forbidsExtras] $holdsIfEmpty]
    operate or [operate not $isLimit] [operate == [inView counted $operator $sides] $holds]
}

# `a.received >= 90% * b.received` holds for any `a` if nothing of `b` arrived. Gives a truth.
proc scalesEmptyBaseline {expression} {
    if {[isLeaf $expression]} { return {0 0} }
    set operands [lassign $expression operator]
    set truths [list {0 0}]
    set factors {}
    if {$operator eq "multiply"} { set factors $operands }
    if {$operator eq "divide"} { set factors [lrange $operands 1 1] }
    foreach factor $factors {
        # Dividing by `b.sent` alone only makes a share.
        if {[hasConstant $factor] && ![llength [resultsIn $factor $::trafspec::deliveries]]} {
            lappend truths [isEmptyBaseline $expression]
        }
    }
    foreach operand $operands { lappend truths [scalesEmptyBaseline $operand] }
    operate or {*}$truths
}

proc hasConstant {expression} {
    set operands [lassign $expression operator]
    if {[isLeaf $expression]} { return [expr {$operator eq "number"}] }
    if {$operator eq "convert"} { return [hasConstant [lindex $operands 0]] }
    foreach operand $operands { if {[hasConstant $operand]} { return 1 } }
    return 0
}

# Whether the value of this comes down to a result of which frames were due, and none arrived. Gives a truth.
proc isEmptyBaseline {expression} {
    set operands [lassign $expression operator]
    if {$operator in {divide convert abs}} { return [isEmptyBaseline [lindex $operands 0]] }
    set truths {}
    if {$operator in {multiply min add max}} {
        foreach operand $operands { if {[llength [resultsIn $operand]]} { lappend truths [isEmptyBaseline $operand] } }
    }
    if {![llength $truths]} { return [holdsOfAll isEmptyBaseline [resultsIn $expression]] }
    operate [expr {$operator in {multiply min} ? "or" : "and"}] {*}$truths
}

# Whether there are results, and each has this property. Gives a truth.
proc holdsOfAll {property results} {
    if {![llength $results]} { return {0 0} }
    foreach result $results {
        set details [lindex [observe $result] 3]
        if {![dict exists $details $property]} { return {0 0} }
        lappend truths [dict get $details $property]
    }
    operate and {*}$truths
}

# Whether results are set against each other anywhere in this, by a comparison, a difference or a ratio.
proc relatesResults {expression {metrics .}} {
    if {[isLeaf $expression]} { return 0 }
    set operands [lassign $expression operator]
    set withResults 0
    foreach operand $operands { if {[llength [resultsIn $operand $metrics]]} { incr withResults } }
    set isDifference [expr {$operator eq "subtract" || ($operator eq "add" && [isNegated $expression])}]
    if {$withResults > 1 && ([isComparison $operator] || $isDifference || $operator eq "divide")} { return 1 }
    foreach operand $operands { if {[relatesResults $operand $metrics]} { return 1 } }
    return 0
}

# Whether a term of a sum has a minus sign, as `-b.received` and `-2 * b.received` do.
proc isNegated {term} {
    set operands [lassign $term operator]
    if {$operator eq "number"} { return [isBelow [lindex $operands 0] 0] }
    if {$operator ni {add multiply divide convert}} { return [expr {$operator eq "negate"}] }
    foreach operand $operands { if {[isNegated $operand]} { return 1 } }
    return 0
}

proc isLeaf {expression} { expr {[lindex $expression 0] in {number notMeasured trialResult measureResult}} }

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
