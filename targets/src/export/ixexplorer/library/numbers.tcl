######### Exact numbers #########
# A number is an integer or a fraction such as 11/10, of any size, so that no verdict depends on rounding.

proc fraction {numerator denominator} {
    set divisor [expr {abs($numerator)}]
    set rest [expr {abs($denominator)}]
    while {$rest != 0} {
        set remainder [expr {$divisor % $rest}]
        set divisor $rest
        set rest $remainder
    }
    if {$denominator < 0} { set divisor [expr {-$divisor}] }
    if {$denominator == $divisor} { return [expr {$numerator / $divisor}] }
    return "[expr {$numerator / $divisor}]/[expr {$denominator / $divisor}]"
}

# Gives the numerator and the denominator.
proc parts {number} { lrange [split $number/1 /] 0 1 }

proc plus {args} {
    set sum 0
    foreach term $args {
        lassign [concat [parts $sum] [parts $term]] a b c d
        set sum [fraction [expr {$a * $d + $c * $b}] [expr {$b * $d}]]
    }
    return $sum
}

proc times {args} {
    set product 1
    foreach factor $args {
        lassign [concat [parts $product] [parts $factor]] a b c d
        set product [fraction [expr {$a * $c}] [expr {$b * $d}]]
    }
    return $product
}

proc minus {x y} { plus $x [times -1 $y] }

proc over {x y} {
    lassign [concat [parts $x] [parts $y]] a b c d
    if {$c == 0} { error "a figure was divided by zero" }
    fraction [expr {$a * $d}] [expr {$b * $c}]
}

proc isBelow {x y} {
    lassign [concat [parts $x] [parts $y]] a b c d
    expr {$a * $d < $c * $b}
}

proc smallest {best args} {
    foreach number $args { if {[isBelow $number $best]} { set best $number } }
    return $best
}

proc largest {best args} {
    foreach number $args { if {[isBelow $best $number]} { set best $number } }
    return $best
}

# Sorts lists by the number with which each begins.
proc inOrderOfTime {lists} { lsort -index 0 -command ::trafspec::order $lists }
proc order {x y} { expr {[isBelow $y $x] - [isBelow $x $y]} }

proc roundDown {number} {
    lassign [parts $number] numerator denominator
    expr {$numerator / $denominator}
}

proc roundUp {number} { times -1 [roundDown [times -1 $number]] }

proc decimal {number} {
    lassign [parts $number] numerator denominator
    if {$denominator == 1} { return $numerator }
    format %.15g [expr {double($numerator) / $denominator}]
}

proc scaled {numbers factor} {
    set products {}
    foreach number $numbers { lappend products [times $number $factor] }
    return $products
}

######### Ranges #########
# Counters do not always tell a duplicate from another frame, or a damaged frame of ours from a stranger's. So a result
# is a range: the least and the most that it can be.

# The high end of a figure that has no upper bound.
variable unbounded [expr {10 ** 40}]

proc exactly {number} { list $number $number }
proc low {range} { lindex $range 0 }
proc high {range} { lindex $range 1 }
proc isExact {range} { string equal [low $range] [high $range] }

# Applies an operation that never falls as an operand rises, such as a sum, to the low ends and to the high ends.
proc atEnds {operation ranges} {
    set lows {}
    set highs {}
    foreach range $ranges {
        lappend lows [low $range]
        lappend highs [high $range]
    }
    list [$operation {*}$lows] [$operation {*}$highs]
}

proc atCorners {operation a b} {
    foreach x $a { foreach y $b { lappend corners [$operation $x $y] } }
    list [smallest {*}$corners] [largest {*}$corners]
}

proc rangeSum {args} { atEnds plus $args }

proc showRange {range} {
    if {[isExact $range]} { return [decimal [low $range]] }
    if {![isBelow [high $range] $::trafspec::unbounded]} { return "[decimal [low $range]] or more" }
    return "[decimal [low $range]] to [decimal [high $range]]"
}
