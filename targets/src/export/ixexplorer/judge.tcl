# Reads every counter, and fails unless the tester sent what was planned, in time.
proc readCounters {longestNanoseconds} {
    foreach number $::portNumbers {
        usePort $number
        check stat get statAllStats $chassis $card $port
        set ::portFrames($number) [stat cget -framesReceived]
        if {$::address($number) in $::txList && [stat cget -transmitDuration] > $longestNanoseconds} {
            error "port $::portName($number) sent more slowly than planned"
        }
    }
    foreach group [lsort -integer [array names ::plan]] {
        set stream $::plan($group)
        dict with stream {}
        usePort $from
        check streamTransmitStats get $chassis $card $port $id $id
        check streamTransmitStats getGroup 1
        set sent [streamTransmitStats cget -framesSent]
        if {$sent != $count} { error "$name sent $sent of $count frames" }
        set line "$name: sent $sent"
        foreach number $::portNumbers {
            set ::seen($group,$number) [readGroup $group $number $grouped]
            set frames [dict get $::seen($group,$number) totalFrames]
            if {$frames > 0} { append line ", $frames arrived on $::portName($number)" }
        }
        puts $line
    }
}

proc readGroup {group number grouped} {
    usePort $number
    set present [expr {$grouped && $::portFrames($number) > 0}]
    if {$present} {
        check packetGroupStats get $chassis $card $port $group $group
        set present [expr {[packetGroupStats cget -numGroups] > 0}]
    }
    if {$present} { check packetGroupStats getGroup 0 }
    foreach name {totalFrames smallSequenceError reverseSequenceError minLatency averageLatency maxLatency} {
        dict set counters $name [expr {$present ? [packetGroupStats cget -$name] : 0}]
    }
    return $counters
}

# Counters do not always tell a duplicate from another frame. So each value is a pair: the least and the most that it
# can be. False is 0 and true is 1, and a criterion passes only if it is true whichever is the case.
proc exactly {x} { list $x $x }
proc hull {args} { list [tcl::mathfunc::min {*}$args] [tcl::mathfunc::max {*}$args] }
proc ends {operation pairs} {
    foreach pair $pairs { lappend lows [lindex $pair 0]; lappend highs [lindex $pair 1] }
    list [$operation {*}$lows] [$operation {*}$highs]
}
proc corners {operation a b} {
    foreach x $a { foreach y $b { lappend all [$operation [expr {double($x)}] $y] } }
    hull {*}$all
}
proc add {args} { ends tcl::mathop::+ [linsert $args 0 {0 0}] }
proc least {args} { ends tcl::mathfunc::min $args }
proc most {args} { ends tcl::mathfunc::max $args }
proc subtract {a b} { corners tcl::mathop::- $a $b }
proc multiply {a b} { corners tcl::mathop::* $a $b }
proc divide {a b} {
    if {[lindex $b 0] <= 0 && [lindex $b 1] >= 0} { error "it may divide by zero" }
    corners tcl::mathop::/ $a $b
}
proc negate {a} { subtract {0 0} $a }
proc magnitude {a} { most $a [negate $a] {0 0} }
proc not {a} { subtract {1 1} $a }
proc less {a b} { list [expr {[lindex $a 1] < [lindex $b 0]}] [expr {[lindex $a 0] < [lindex $b 1]}] }
proc greater {a b} { less $b $a }
proc atLeast {a b} { not [less $a $b] }
proc atMost {a b} { not [less $b $a] }
proc equal {a b} { least [atLeast $a $b] [atMost $a $b] }
proc unequal {a b} { not [equal $a $b] }
proc near {a b tolerance} { atMost [magnitude [subtract $a $b]] $tolerance }
proc nearShare {a b share} { near $a $b [multiply $share [magnitude $b]] }

# How many different frames of a stream reached a port. While sequence numbers never go back, only a small error can
# be a duplicate.
proc distinct {group number} {
    set count [dict get $::plan($group) count]
    if {![dict get $::plan($group) grouped]} { return [list 0 $count] }
    set counters $::seen($group,$number)
    dict with counters {}
    set sure [expr {$reverseSequenceError > 0 ? 1 : $totalFrames - $smallSequenceError}]
    least [list $sure $totalFrames] [exactly $count]
}

proc latencyOf {metric lanes} {
    set values {}
    set frames 0
    foreach {group number} $lanes {
        set counters $::seen($group,$number)
        dict with counters {}
        if {$totalFrames == 0} continue
        incr frames $totalFrames
        set mean [expr {double($averageLatency) * $totalFrames}]
        lappend values [exactly [dict get [list min $minLatency mean $mean max $maxLatency] $metric]]
    }
    if {$frames == 0} { error "nothing arrived" "" SILENT }
    switch $metric {
        min  { divide [least {*}$values] {1e9 1e9} }
        max  { divide [most {*}$values] {1e9 1e9} }
        mean { divide [add {*}$values] [exactly [expr {$frames * 1e9}]] }
    }
}

# A result of these streams, at one port or at any, over the seconds for which they were sent.
proc resultOf {metric groups at seconds} {
    foreach name {sent due received duplicates reordered misdirected txBytes rxBytes} { set $name {0 0} }
    set lanes {}
    set receivers {}
    set silent 0
    foreach group $groups {
        set stream $::plan($group)
        dict with stream {}
        set arrivals {}
        foreach number $::portNumbers {
            if {$at ne "any" && $at != $number} continue
            set total [exactly [dict get $::seen($group,$number) totalFrames]]
            if {$number ni $to} {
                set misdirected [add $misdirected $total]
                continue
            }
            lappend lanes $group $number
            dict set receivers $number [exactly $::portFrames($number)]
            lappend arrivals [distinct $group $number]
            set duplicates [add $duplicates [subtract $total [lindex $arrivals end]]]
            if {[dict get $::seen($group,$number) reverseSequenceError] > 0} {
                set reordered [add $reordered [list 0 [lindex $total 1]]]
            }
        }
        set copies [expr {$shared ? 1 : [llength $arrivals]}]
        set arrived [add {*}$arrivals]
        if {$shared} {
            # Two ports may have had the same frame.
            set arrived [least [list [lindex [most {0 0} {*}$arrivals] 0] [lindex $arrived 1]] [exactly $count]]
        }
        if {$copies > 0 && [lindex $arrived 1] == 0 && !($shared && $at ne "any")} { set silent 1 }
        set offered [exactly [expr {$count * max($copies, 1)}]]
        set sent [add $sent $offered]
        set due [add $due [exactly [expr {$count * $copies}]]]
        set received [add $received $arrived]
        set txBytes [add $txBytes [multiply $offered [exactly $size]]]
        set rxBytes [add $rxBytes [multiply $arrived [exactly $size]]]
    }
    set received [least $received [add {*}[dict values $receivers]]]
    lassign [split $metric .] kind detail
    lassign [expr {$kind eq "tx" ? [list $sent $txBytes] : [list $received $rxBytes]}] frames bytes
    if {$silent && $kind eq "latency"} { error "nothing of a stream arrived" "" SILENT }
    set value [switch -glob $metric {
        lost      { subtract $due $received }
        loss      { divide [subtract $due $received] $sent }
        latency.* { latencyOf $detail $lanes }
        *.pps     { divide $frames [exactly $seconds] }
        *.l2_bps  { divide [multiply $bytes {8 8}] [exactly $seconds] }
        *.bps     { divide [multiply [add $bytes [multiply $frames {20 20}]] {8 8}] [exactly $seconds] }
        default   { set $metric }
    }]
    lassign $value low high
    lappend ::observed "$metric [format [expr {$low == $high ? "%.15g" : "%.15g to %.15g"}] $low $high]"
    return $value
}

proc notJudged {source reason} {
    puts "NOT JUDGED  $source: $reason"
    return open
}

proc criterion {source command} {
    set ::observed {}
    if {[catch {lassign [subst $command] surely possibly} message options]} {
        if {[dict get $options -errorcode] ne "SILENT"} { return [notJudged $source $message] }
        lassign [list 0 0 [list $message]] surely possibly ::observed
    }
    set observed [join $::observed ", "]
    if {$surely != $possibly} { return [notJudged $source "the counters leave it open ($observed)"] }
    set verdict [expr {$surely ? "PASS" : "FAIL"}]
    puts "$verdict  $source ($observed)"
    return $verdict
}

proc conclude {verdicts} {
    if {"FAIL" in $verdicts} { puts "Verdict: fail"; return 1 }
    if {"open" in $verdicts} { puts "No verdict: nothing failed, but not everything was judged"; return 3 }
    puts [expr {[llength $verdicts] ? "Verdict: pass" : "Measured: this trial has no criteria"}]
    return 0
}
