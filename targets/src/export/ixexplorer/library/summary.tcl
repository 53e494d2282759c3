######### From counters to results #########
# A summary holds the ranges of some streams' counts. A reading is one of `value LOW HIGH`; `fail WHY`, where the device
# left nothing to measure; and `invalid WHY`, where the tester cannot tell.

variable summedRanges {txBytes received rxBytes duplicates reordered misdirected corrupted}

proc emptySummary {} {
    set summary {sent 0 due 0 unknown 0 window 0 dueWindow 0 latencies {} silent 0 lone 0 unmeasured {} doubts {}}
    foreach name $::trafspec::summedRanges { dict set summary $name {0 0} }
    return $summary
}

proc addTo {summaryName name range} {
    upvar 1 $summaryName summary
    dict set summary $name [rangeSum [dict get $summary $name] $range]
}

# Keeps a reason why a range is wide, for the criteria that it leaves open.
proc doubt {summaryName why} {
    upvar 1 $summaryName summary
    dict set summary doubts $why {}
}

# How many different frames of a stream reached a port in time. While sequence numbers never go back, only a small
# error can be a repeat.
proc distinctFrames {summaryName trial stream counters} {
    upvar 1 $summaryName summary
    dict with counters {}
    set least [expr {$totalFrames - $smallSequenceError}]
    if {$reverseSequenceError > 0} { set least 1 }
    if {$least < $totalFrames} { doubt summary "sequence errors do not show which frames were repeats" }
    set frames [dict get $stream frames]
    list [expr {min($least, $frames)}] [expr {min($totalFrames, $frames)}]
}

# Sums up the streams of these packet groups, at one port or at `any`.
proc summarise {trial groups {at any}} {
    set summary [emptySummary]
    set numbers $at
    if {$at eq "any"} { set numbers [portNumbers] }
    if {$at eq "any" && ![about hasEveryPort]} {
        dict set summary unmeasured misdirected "the script does not watch every port"
    }
    # By port: the frames that came as they should, those that seem not to have come at all, and more.
    foreach number $numbers { dict set lanes $number {frames 0 shorter 0 resized 0 unseen 0 isWrongPort 0} }
    set windows {}
    set dueWindows {}
    foreach group $groups {
        set stream [lindex [dict get $trial streams] $group]
        if {[addStream summary lanes $trial $group $stream [expr {$at ne "any"}]]} {
            lappend windows [list [dict get $stream start] [streamEnd $stream]]
            if {[llength [dict get $stream to]]} { lappend dueWindows [lindex $windows end] }
        }
    }
    dict for {number lane} $lanes { addPort summary $trial $number $lane }
    if {![checksPayloads $trial]} {
        dict set summary unchecked "a card lacks the data integrity check, or a frame has no room for it"
    }
    lassign [dict get $summary received] least most
    dict set summary received [list [expr {max($least, 0)}] [expr {max(0, min($most, [dict get $summary due]))}]]
    dict set summary window [timeCovered $windows]
    dict set summary dueWindow [timeCovered $dueWindows]
    return $summary
}

# Takes in one stream, at the ports of `lanes`. Gives whether it was sent to any of them.
proc addStream {summaryName lanesName trial group stream isAtOnePort} {
    upvar 1 $summaryName summary $lanesName lanes
    set frames [dict get $stream frames]
    set arrivals {}
    set unknown 0
    dict for {number lane} $lanes {
        set counters [dict get $trial groups $group $number]
        set total [dict get $counters totalFrames]
        if {$number ni [dict get $stream to]} {
            addTo summary misdirected [exactly $total]
            dict set lanes $number isWrongPort 1
            continue
        }
        incr unknown [dict get $trial counted $number unknown]
        set distinct [distinctFrames summary $trial $stream $counters]
        addTo summary duplicates [atCorners minus [exactly $total] $distinct]
        if {[dict get $counters reverseSequenceError] > 0} { addTo summary reordered [list 0 $total] }
        addTo summary rxBytes [bytesOf $stream $counters $distinct]
        set change [sizeChange $stream $counters]
        dict incr lane frames $total
        if {$total == 0} { dict incr lane unseen $frames }
        # One port's copy cannot vouch for another's.
        if {[dict get $stream grouped] && ![dict get $stream shared] && [dict get $trial counted $number unknown] == 0} {
            if {$total == 0} { dict set summary silent 1 }
            if {$total == 1 && $frames > 1} { dict set summary lone 1 }
        }
        if {$change eq "shorter"} { dict incr lane shorter }
        if {$change ne "none"} {
            dict incr lane resized $total
            dict set summary unmeasured latency "frames changed their length, and so lost their timestamps"
        } elseif {$total > 0 && [dict get $stream timed]} {
            dict lappend summary latencies $counters
            # The ports listen for longer than `settle`, so a frame that `run` would call lost may have been counted.
            set longestWait [largest [dict get $trial settle] [about lateness]]
            if {[isBelow $longestWait [dict get $counters maxLatency]/1000000000]} {
                set distinct [list 0 [high $distinct]]
                doubt summary "a frame took longer than `settle`; raise that"
            }
        }
        dict set lanes $number $lane
        lappend arrivals $distinct
    }
    if {$isAtOnePort && ![llength $arrivals]} { return 0 }

    set copies [llength $arrivals]
    set arrived [rangeSum {*}$arrivals]
    if {[dict get $stream shared]} {
        # Two ports may have had the same frame.
        set copies 1
        set arrived [list [low [atEnds largest $arrivals]] [smallest [high $arrived] $frames]]
        if {![isExact $arrived]} {
            doubt summary "the counters do not show whether two ports of `any` had the same frame"
        }
        foreach name {duplicates reordered} {
            dict set summary unmeasured $name "the ports of `any` cannot be compared"
        }
        if {$isAtOnePort} {
            foreach name {sent tx lost loss outage} {
                dict set summary unmeasured $name "the device chooses how many frames go to each port of `any`"
            }
        }
    }
    addTo summary received $arrived
    dict incr summary due [expr {$frames * $copies}]
    dict incr summary sent [expr {$frames * max($copies, 1)}]
    set bytes [scaled [list [dict get $stream minSize] [dict get $stream maxSize]] $frames]
    if {[dict get $stream bytes] ne ""} { set bytes [exactly [dict get $stream bytes]] }
    addTo summary txBytes [scaled $bytes [expr {max($copies, 1)}]]
    if {$copies == 0} { return 1 }

    set name [dict get $stream name]
    set blind ""
    if {![dict get $stream grouped]} {
        set blind "$name has no packet group"
        doubt summary $blind
    } elseif {[high $arrived] == 0 && !([dict get $stream shared] && $isAtOnePort)} {
        if {$unknown == 0} { dict set summary silent 1 } else { set blind "no frame of $name was recognised" }
    }
    if {$blind ne ""} {
        foreach result {duplicates reordered corrupted latency jitter outage} {
            dict set summary unmeasured $result $blind
        }
    } elseif {![dict get $stream timed]} {
        foreach result {latency jitter} { dict set summary unmeasured $result "$name has no room for its timestamp" }
    }
    return 1
}

proc bytesOf {stream counters distinct} {
    set counted [dict get $counters totalByteCount]
    if {$counted > 0 && $distinct eq [exactly [dict get $counters totalFrames]]} { return [exactly $counted] }
    if {[dict get $stream resized]} { return [list 0 [expr {$counted > 0 ? $counted : [high $distinct] * 65535}]] }
    list [times [low $distinct] [dict get $stream minSize]] [times [high $distinct] [dict get $stream maxSize]]
}

# Takes in what a port counts for all streams together: frames that it did not recognise, and damaged ones.
proc addPort {summaryName trial number lane} {
    upvar 1 $summaryName summary
    dict with lane {}
    set counted [dict get $trial counted $number]
    set unknown [dict get $counted unknown]
    if {$unknown > 0} {
        doubt summary "port [portName $number] got $unknown frames that it did not recognise, which may be the test's\
            own, changed. If they are the device's, silence its protocols there"
        if {$isWrongPort} { addTo summary misdirected [list 0 $unknown] }
        # A device that adds a tag moves the packet group of every frame of a stream.
        set disguised [expr {min($unseen, $unknown)}]
        addTo summary received [list 0 $disguised]
        addTo summary rxBytes [list 0 [expr {$disguised * 65535}]]
    }
    dict with counted {}
    set frames [dict get $lane frames]
    set otherStreams [expr {$recognised - $frames}]
    set surely [expr {max($badPayloads, [low $badChecksums] - $unknown, 0) - $otherStreams}]
    set least [expr {min($frames, max($surely, $shorter, 0))}]
    set most [expr {min($frames, $badPayloads + [high $badChecksums] + $resized)}]
    if {$most > 0} {
        doubt summary "port [portName $number] got damaged frames, and does not say how many were of each stream"
        addTo summary corrupted [list $least $most]
        set repeats [high [dict get $summary duplicates]]
        addTo summary received [list [expr {-$most}] [expr {-max(0, $least - $repeats)}]]
        dict set summary rxBytes [list 0 [high [dict get $summary rxBytes]]]
    }
    dict incr summary unknown $unknown
}

# The time during which any of these windows is open.
proc timeCovered {windows} {
    set total 0
    set until 0
    foreach window [inOrderOfTime $windows] {
        lassign $window start end
        set total [plus $total [minus [largest $end $until] [largest $start $until]]]
        set until [largest $until $end]
    }
    return $total
}

# Joins two summaries. `joinWindows` is `plus` for trials in turn, and `largest` for streams of the same trials.
proc joinSummaries {one other joinWindows} {
    foreach name $::trafspec::summedRanges { addTo one $name [dict get $other $name] }
    foreach name {sent due silent lone unknown} { dict incr one $name [dict get $other $name] }
    foreach name {unmeasured doubts} { dict set one $name [dict merge [dict get $one $name] [dict get $other $name]] }
    dict lappend one latencies {*}[dict get $other latencies]
    foreach name {window dueWindow} { dict set one $name [$joinWindows [dict get $one $name] [dict get $other $name]] }
    dict merge $other $one
}

# Counts as received, too, all else of these streams that came. criteria.tcl describes each `view`.
proc withStrays {summary view isLoss} {
    dict with summary {}
    # A duplicate never makes up for a loss.
    if {$isLoss} { set duplicates {0 0} }
    set strays [rangeSum $misdirected $corrupted $duplicates [list 0 $unknown]]
    # The sizes of strays are not counted, so sure ones are taken to have the mean size of the frames that were sent.
    set bytes [scaled $txBytes [over [low $strays] [largest $sent 1]]]
    switch $view {
        strays { set bytes [list [low $strays] [times [high $strays] 65535]] }
        sureStrays { set strays [exactly [low $strays]] }
        either {
            set strays [list 0 [low $strays]]
            set bytes [list 0 [high $bytes]]
        }
    }
    addTo summary received $strays
    addTo summary rxBytes $bytes
    if {$isLoss} { dict set summary received [atEnds smallest [list [dict get $summary received] [exactly $due]]] }
    return $summary
}

# Takes the worst stream, flow or copy, since a mean would let those that stayed up hide one that did not.
proc worstOutage {trial groups at} {
    set deliveries {}
    foreach group $groups {
        set stream [lindex [dict get $trial streams] $group]
        set ports $at
        if {$at eq "any" && ![dict get $stream shared] && [llength [dict get $stream to]] > 1} {
            set ports [dict get $stream to]
        }
        foreach port $ports { dict lappend deliveries [list [dict get $stream traffic] $port] $group }
    }
    set outages {}
    dict for {delivery members} $deliveries {
        set summary [summarise $trial $members [lindex $delivery 1]]
        if {[dict get $summary due] == 0} continue
        set reading [readingOf $summary outage]
        if {[lindex $reading 0] ne "value"} { return $reading }
        lappend outages [lrange $reading 1 2]
        if {[llength $members] == 1} continue
        # The steps of a flow are sent at different times, so their mean can hide what one of them shows.
        foreach group $members {
            set step [summarise $trial $group [lindex $delivery 1]]
            if {[dict get $step due] == 0} continue
            set gaps [atCorners minus [lostFrames $step] {1 1}]
            lappend outages [scaled $gaps [over [dict get $step dueWindow] [dict get $step due]]]
        }
    }
    value [atEnds largest $outages]
}

proc value {range} { linsert $range 0 value }

proc lostFrames {summary} { atCorners minus [exactly [dict get $summary due]] [dict get $summary received] }

proc readingOf {summary metric} {
    lassign [split $metric .] kind detail
    if {[dict exists $summary unmeasured $kind]} { return [list invalid [dict get $summary unmeasured $kind]] }
    dict with summary {}
    if {$kind ni {sent received misdirected} && $sent == 0} { return {invalid "nothing was sent"} }
    if {$kind ni {sent received misdirected tx rx} && $due == 0} { return {invalid "no frame was meant to arrive"} }
    if {$kind in {duplicates reordered corrupted latency jitter outage} && $silent} {
        return {fail "nothing arrived of a stream that it covers"}
    }
    if {$kind in {reordered jitter} && $lone} { return {fail "only one frame arrived of a stream that it covers"} }
    set lost [lostFrames $summary]
    if {$due == 0} { set dueWindow $window }
    switch $kind {
        sent { value [exactly $sent] }
        received - lost - duplicates - reordered - misdirected { value [set $kind] }
        loss { value [scaled $lost 1/$due] }
        outage { value [scaled $lost [over $dueWindow $due]] }
        corrupted {
            if {[info exists unchecked]} { return [value [list [low $corrupted] $due]] }
            value [rangeSum $corrupted [list 0 [smallest $unknown [high $lost]]]]
        }
        tx { rateOf $detail [exactly $sent] $txBytes $window }
        rx { rateOf $detail $received $rxBytes $dueWindow }
        latency - jitter { delayOf $kind $detail $latencies }
        default { list invalid "IxExplorer does not measure `$metric`" }
    }
}

proc rateOf {unit frames bytes window} {
    switch $unit {
        pps { set amount $frames }
        l2_bps { set amount [scaled $bytes 8] }
        bps { set amount [scaled [rangeSum $bytes [scaled $frames 20]] 8] }
    }
    value [scaled $amount [over 1 $window]]
}

# The card gives only the least, the mean and the greatest latency. They bound the percentiles and the jitter.
proc delayOf {kind statistic latencies} {
    if {![llength $latencies]} { return {fail "nothing arrived of a stream that it covers"} }
    set frames 0
    set sum 0
    set widest ""
    foreach counters $latencies {
        dict with counters {}
        lappend extremes $minLatency $maxLatency
        incr frames $totalFrames
        incr sum [expr {$averageLatency * $totalFrames}]
        if {$totalFrames > 1} { set widest [largest [expr {$maxLatency - $minLatency}] {*}$widest] }
    }
    set range [list [smallest {*}$extremes] [largest {*}$extremes]]
    switch -glob $kind.$statistic {
        latency.min { set range [exactly [low $range]] }
        latency.max { set range [exactly [high $range]] }
        latency.mean { set range [exactly [fraction $sum $frames]] }
        jitter.* {
            if {$widest eq ""} { return {invalid "jitter needs two frames of one stream"} }
            set range [list 0 $widest]
        }
    }
    value [scaled $range 1/1000000000]
}

# Says why a result may be a range.
proc doubtsOf {summary metric} {
    set doubts [dict keys [dict get $summary doubts]]
    switch -glob $metric {
        latency.p* - jitter.* { return {"the card gives only the least, the mean and the greatest latency"} }
        corrupted { if {[dict exists $summary unchecked]} { lappend doubts [dict get $summary unchecked] } }
    }
    return $doubts
}
