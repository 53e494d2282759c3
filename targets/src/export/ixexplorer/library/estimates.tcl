######### Arithmetic on results #########
# This follows runtime/src/judge/estimate.rs. An estimate is a reading, or `maybe LOW HIGH`: it has a value in that
# range, or else has none, and then nothing passes on it. A truth is a range too, in which false is 0 and true is 1.
#
# A dictionary of details may follow the range. These details are views, each the range of the value if:
#
#   ceiling            a search that reached line rate is a mere bound
#   counted            misdirected, corrupted and repeated frames, the strays, had been received
#   least, most        the strays counted only in those results where that makes it least, or most
#   nothing            no frame had arrived of the results that may have strays
#   nothingOrMeasured  no frame had arrived of the results that do have strays

proc hasValue {estimate} { expr {[lindex $estimate 0] in {value maybe}} }

proc isSurely {truth estimate} { expr {[lindex $estimate 0] eq "value" && [viewOf $estimate] eq [exactly $truth]} }

proc perhaps {estimate} {
    if {[hasValue $estimate]} { lset estimate 0 maybe }
    return $estimate
}

proc failIf {truth why estimate} {
    if {[low $truth]} { return [list fail $why] }
    if {[high $truth]} { return [perhaps $estimate] }
    return $estimate
}

proc viewOf {estimate {view measured}} {
    if {[dict exists [lindex $estimate 3] $view]} { return [dict get [lindex $estimate 3] $view] }
    lrange $estimate 1 2
}

proc anyHas {detail estimates} {
    foreach estimate $estimates { if {[dict exists [lindex $estimate 3] $detail]} { return 1 } }
    return 0
}

proc resultsWithStrays {estimates} {
    set count 0
    foreach estimate $estimates {
        if {[dict exists [lindex $estimate 3] withStrays]} { incr count [dict get [lindex $estimate 3] withStrays] }
    }
    return $count
}

proc inView {view operator estimates} {
    foreach estimate $estimates { lappend ranges [viewOf $estimate $view] }
    operate $operator {*}$ranges
}

proc calculate {operator estimates} {
    if {$operator eq "divide"} {
        set divisor [viewOf [lindex $estimates 1]]
        if {$divisor eq {0 0}} { return {fail "it divides by zero"} }
        if {[mayBeZero $divisor]} { return {invalid "it may divide by zero"} }
    }
    set details {}
    foreach view {ceiling counted nothing nothingOrMeasured} {
        if {[anyHas $view $estimates]} { dict set details $view [inView $view $operator $estimates] }
    }
    if {[anyHas counted $estimates]} {
        lassign [extremes $operator $estimates] least most
        lappend details least $least most $most withStrays [resultsWithStrays $estimates]
        foreach mark {forbidsExtras mayForbidExtras countsArrivals} {
            if {[anyHas $mark $estimates]} { dict set details $mark 1 }
        }
    }
    list value {*}[inView measured $operator $estimates] $details
}

# Gives the views `least` and `most` of what an operator makes of these.
proc extremes {operator estimates} {
    if {$operator in {add min max}} {
        return [list [inView least $operator $estimates] [inView most $operator $estimates]]
    }
    lassign $estimates a b
    if {$operator in {negate abs}} {
        set least [inView most negate $estimates]
        set most [inView least negate $estimates]
        if {$operator eq "negate"} { return [list $least $most] }
        return [list [operate max {0 0} $least [viewOf $a least]] [operate max $most [viewOf $a most]]]
    }
    if {$operator eq "divide" && [mayBeZero [hull [viewOf $b least] [viewOf $b most]]]} {
        return [list [anyNumber] [anyNumber]]
    }
    foreach x {least most} {
        foreach y {least most} { lappend corners [operate $operator [viewOf $a $x] [viewOf $b $y]] }
    }
    list [operate min {*}$corners] [operate max {*}$corners]
}

proc mayBeZero {range} { expr {![isBelow 0 [low $range]] && ![isBelow [high $range] 0]} }

proc anyNumber {} { list -$::trafspec::unbounded $::trafspec::unbounded }

# The least range that holds both.
proc hull {a b} { list [smallest [low $a] [low $b]] [largest [high $a] [high $b]] }

proc operate {operator args} {
    lassign $args a b c
    switch $operator {
        add { rangeSum {*}$args }
        subtract { atCorners minus $a $b }
        multiply - convert { atCorners times $a $b }
        divide { if {[mayBeZero $b]} { anyNumber } else { atCorners over $a $b } }
        negate { atCorners minus {0 0} $a }
        abs { atEnds largest [list $a [operate negate $a] {0 0}] }
        min - and { atEnds smallest $args }
        max - or { atEnds largest $args }
        not { atCorners minus {1 1} $a }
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
