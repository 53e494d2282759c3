######### From counters to results #########
# A summary holds the ranges of some streams' counts. A reading is one of `value LOW HIGH`; `fail WHY`, where the device
# left nothing to measure; and `invalid WHY`, where the tester cannot tell.

variable summedRanges {txBytes received rxBytes duplicates reordered misdirected corrupted}
# Whether there is a stream, or a port's copy of one, of which nothing was received; of which nothing was received or
# corrupted; and of which only one frame of several was received.
variable evidenceTruths {silent uninspected lone}

proc emptySummary {} {
    set summary {sent 0 due 0 unknown 0 window 0 dueWindow 0 latencies {} spreads {} unmeasured {} doubts {}}
    foreach name [concat $::trafspec::summedRanges $::trafspec::evidenceTruths outage] { dict set summary $name {0 0} }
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

# Counts a stream's frames on all ports of `any`, if some may be repeats. Only more arrivals than frames show that.
proc repeatedArrivals {trial group stream} {
    if {![dict get $stream shared]} { return 0 }
    set total 0
    foreach number [dict get $stream to] { incr total [dict get $trial groups $group $number totalFrames] }
    expr {$total > [dict get $stream frames] ? $total : 0}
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
    foreach number $numbers {
        dict set lanes $number {frames 0 shorter 0 resized 0 repeats 0 unseen 0 isWrongPort 0 isRightPort 0}
    }
    set windows {}
    set dueWindows {}
    set copies {}
    foreach group $groups {
        set stream [lindex [dict get $trial streams] $group]
        if {[addStream summary lanes copies $trial $group $stream [expr {$at ne "any"}]]} {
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
    dict set summary duplicates [operate max {0 0} [dict get $summary duplicates]]
    addWorstOutage summary $trial $copies
    dict set summary window [timeCovered $windows]
    dict set summary dueWindow [timeCovered $dueWindows]
    return $summary
}

# Takes in one stream, at the ports of `lanes`. Gives whether it was sent to any of them.
# `copies` gets what arrived of it, by its traffic and by each port that is due a copy of its own.
proc addStream {summaryName lanesName copiesName trial group stream isAtOnePort} {
    upvar 1 $summaryName summary $lanesName lanes $copiesName byCopy
    set frames [dict get $stream frames]
    set arrivals {}
    set ownCopies {}
    set arrivedBytes {0 0}
    set onAllPorts [repeatedArrivals $trial $group $stream]
    dict for {number lane} $lanes {
        set counters [dict get $trial groups $group $number]
        set total [dict get $counters totalFrames]
        if {$number ni [dict get $stream to]} {
            addTo summary misdirected [exactly $total]
            dict set lanes $number isWrongPort 1
            continue
        }
        set distinct [distinctFrames summary $trial $stream $counters]
        set mayBeCopies [expr {$onAllPorts > $total}]
        if {$mayBeCopies && $isAtOnePort} {
            doubt summary "the counters do not show which port of `any` had a repeated frame first"
            lset distinct 0 [largest 0 [expr {[low $distinct] - ($onAllPorts - $total)}]]
        }
        set repeats [atCorners minus [exactly $total] $distinct]
        addTo summary duplicates $repeats
        if {[dict get $counters reverseSequenceError] > 0} { addTo summary reordered [list 0 $total] }
        set arrivedBytes [rangeSum $arrivedBytes [bytesOf $stream $counters $distinct]]
        set change [sizeChange $stream $counters]
        set shorter [expr {$change eq "shorter"}]
        set resized [expr {$change eq "none" ? 0 : $total}]
        set damaged [damagedFrames [dict get $trial counted $number] $total $shorter $resized]
        dict set lane isRightPort 1
        dict incr lane frames $total
        dict incr lane repeats [high $repeats]
        dict incr lane shorter $shorter
        dict incr lane resized $resized
        if {$total == 0} { dict incr lane unseen $frames }
        if {$change ne "none"} {
            foreach result {latency jitter} {
                dict set summary unmeasured $result "frames changed their length, and so lost their timestamps"
            }
        } elseif {$total > 0 && [dict get $stream timed]} {
            # The ports listen for longer than `settle`, so a frame that `run` would call lost may have been counted.
            set longestWait [largest [dict get $trial settle] [about lateness]]
            if {[isBelow $longestWait [dict get $counters maxLatency]/1000000000]} {
                set distinct [list 0 [high $distinct]]
                doubt summary "a frame took longer than `settle`; raise that"
            }
            # The card also times the frames that are not received.
            dict set counters timesOthers [expr {[low $distinct] < $total || [high $damaged] > 0 || $mayBeCopies}]
            dict lappend summary latencies $counters
            if {$total > 1} { dict lappend summary spreads [latencySpread [list $counters]] }
        }
        dict set lanes $number $lane
        lappend arrivals $distinct
        set received [operate max {0 0} [rangeSum $distinct [receivedLessDamage $damaged [high $repeats]]]]
        set unknown [dict get $trial counted $number unknown]
        if {$total == 0} { set received [list 0 [smallest $frames $unknown]] }
        lappend ownCopies $number [dict create stream $stream received $received total $total counters $counters]
    }
    if {$isAtOnePort && ![llength $arrivals]} { return 0 }

    if {[dict get $stream shared]} { set ownCopies [list any [sharedCopy [dict values $ownCopies]]] }
    dict for {number copy} $ownCopies {
        dict lappend byCopy [list [dict get $stream traffic] $number] $copy
        noteEvidence summary $copy [expr {[dict get $stream shared] && $isAtOnePort}]
    }
    set copies [llength $arrivals]
    set arrived [rangeSum {*}$arrivals]
    if {[dict get $stream shared]} {
        # Two ports may have had the same frame.
        set copies 1
        set byPort $arrived
        set arrived [list [low [atEnds largest $arrivals]] [smallest [high $arrived] $frames]]
        if {$onAllPorts > 0 && !$isAtOnePort} {
            addTo summary duplicates [operate max {0 0} [operate subtract $byPort $arrived]]
            set arrivedBytes [bytesOf $stream [dict create totalByteCount 0] $arrived]
        }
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
    addTo summary rxBytes $arrivedBytes
    dict incr summary due [expr {$frames * $copies}]
    dict incr summary sent [expr {$frames * max($copies, 1)}]
    set bytes [scaled [list [dict get $stream minSize] [dict get $stream maxSize]] $frames]
    if {[dict get $stream bytes] ne ""} { set bytes [exactly [dict get $stream bytes]] }
    addTo summary txBytes [scaled $bytes [expr {max($copies, 1)}]]
    return 1
}

# Joins what the ports of `any` got of one stream.
proc sharedCopy {copies} {
    set joined [lindex $copies 0]
    foreach copy [lrange $copies 1 end] {
        set both [list [dict get $joined received] [dict get $copy received]]
        set most [smallest [high [rangeSum {*}$both]] [dict get $copy stream frames]]
        dict set joined received [list [low [operate max {*}$both]] $most]
        if {[dict get $copy total] > [dict get $joined counters totalFrames]} {
            dict set joined counters [dict get $copy counters]
        }
        dict incr joined total [dict get $copy total]
    }
    return $joined
}

# Records what a copy of a stream fails to show. One port's copy cannot vouch for another's.
proc noteEvidence {summaryName copy mayBeElsewhere} {
    upvar 1 $summaryName summary
    dict with copy {}
    set name [dict get $stream name]
    set blind ""
    if {![dict get $stream grouped]} {
        set blind "$name has no packet group"
        doubt summary $blind
    } elseif {$total == 0 && [high $received] > 0} {
        set blind "no frame of $name was recognised"
    }
    if {$blind ne ""} {
        foreach result {duplicates reordered corrupted latency jitter outage} {
            dict set summary unmeasured $result $blind
        }
    } elseif {![dict get $stream timed]} {
        foreach result {latency jitter} { dict set summary unmeasured $result "$name has no room for its timestamp" }
    }
    if {$mayBeElsewhere} return
    set truths [dict create silent [operate == $received {0 0}] uninspected [exactly [expr {$total == 0}]]]
    if {[dict get $stream frames] > 1} { dict set truths lone [operate == $received {1 1}] }
    dict for {name truth} $truths { dict set summary $name [operate or [dict get $summary $name] $truth] }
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
    if {$isRightPort && ![dict get $counted checksChecksums]} {
        dict set summary unchecked "the card of port [portName $number] does not count wrong checksums"
    }
    # A frame that is not recognised may be a second one of ours, cut or with a tag.
    set unexplained [unexplainedFrames $trial $number]
    if {$isRightPort} { foreach result {duplicates corrupted} { addTo summary $result [list 0 $unexplained] } }
    set damaged [damagedFrames $counted $frames $shorter $resized]
    if {[high $damaged] > 0} {
        doubt summary "port [portName $number] got damaged frames, and does not say how many were of each stream"
        addTo summary corrupted $damaged
        addTo summary received [receivedLessDamage $damaged $repeats]
        # A damaged copy is corrupted, and no duplicate.
        addTo summary duplicates [list [expr {-[high $damaged]}] 0]
        dict set summary rxBytes [list 0 [high [dict get $summary rxBytes]]]
    }
    dict incr summary unknown $unknown
}

# Counts a port's unrecognised frames beyond those that streams without a packet group were to bring it.
proc unexplainedFrames {trial number} {
    set frames [dict get $trial counted $number unknown]
    if {$frames == 0} { return 0 }
    foreach stream [dict get $trial streams] {
        if {![dict get $stream grouped] && $number in [dict get $stream to]} { incr frames -[dict get $stream frames] }
    }
    largest 0 $frames
}

# How many of so many frames, of those that a port recognised, were damaged. At least `shorter` of them were cut, and
# at most `resized` changed their length.
proc damagedFrames {counted ofStreams shorter resized} {
    dict with counted {}
    set others [expr {$recognised - $ofStreams}]
    set surely [expr {max($badPayloads, [low $badChecksums] - $unknown, 0) - $others}]
    set most [expr {$badPayloads + [high $badChecksums] + $resized}]
    list [expr {min($ofStreams, max($surely, $shorter, 0))}] [expr {min($ofStreams, $most)}]
}

# What damage takes from the count of different frames. A damaged frame takes nothing if a sound copy came too.
proc receivedLessDamage {damaged repeats} {
    list [expr {-[high $damaged]}] [expr {-max(0, [low $damaged] - $repeats)}]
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
    foreach name {sent due unknown} { dict incr one $name [dict get $other $name] }
    foreach name $::trafspec::evidenceTruths {
        dict set one $name [operate or [dict get $one $name] [dict get $other $name]]
    }
    dict set one outage [atEnds $joinWindows [list [dict get $one outage] [dict get $other outage]]]
    foreach name {unmeasured doubts} { dict set one $name [dict merge [dict get $one $name] [dict get $other $name]] }
    foreach name {latencies spreads} { dict lappend one $name {*}[dict get $other $name] }
    foreach name {window dueWindow} { dict set one $name [$joinWindows [dict get $one $name] [dict get $other $name]] }
    dict merge $other $one
}

proc value {range} { linsert $range 0 value }

proc lostFrames {summary} { atCorners minus [exactly [dict get $summary due]] [dict get $summary received] }

# Gives the truth of whether the device delivered too little to show a result, and what it would then lack.
proc missingEvidence {summary metric} {
    dict with summary {}
    set kind [lindex [split $metric .] 0]
    set why "nothing arrived of a stream that it covers"
    if {$kind eq "corrupted"} {
        return [list [operate or $uninspected [operate == [rangeSum $received $corrupted] {0 0}]] $why]
    }
    if {$kind ni {duplicates reordered latency jitter outage tagged_latency tagged_jitter}} { return [list {0 0} ""] }
    set truth [operate or $silent [operate == $received {0 0}]]
    if {$kind ni {reordered jitter} || [low $truth]} { return [list $truth $why] }
    list [operate or $truth $lone] "only one frame arrived of a stream that it covers"
}

proc readingOf {summary metric} {
    lassign [split $metric .] kind detail
    if {[dict exists $summary unmeasured $kind]} { return [list invalid [dict get $summary unmeasured $kind]] }
    dict with summary {}
    if {$kind ni {received misdirected} && $sent == 0} { return {invalid "nothing was sent"} }
    if {$kind ni {sent received misdirected tx rx} && $due == 0} { return {invalid "no frame was meant to arrive"} }
    lassign [missingEvidence $summary $metric] isMissing why
    if {[low $isMissing]} { return [list fail $why] }
    set lost [lostFrames $summary]
    if {$due == 0} { set dueWindow $window }
    switch $kind {
        sent { value [exactly $sent] }
        received - lost - duplicates - reordered - misdirected - outage { value [set $kind] }
        loss { value [scaled $lost 1/$due] }
        corrupted {
            if {[info exists unchecked]} { return [value [list [low $corrupted] [plus [high $corrupted] $due]]] }
            value [rangeSum $corrupted [list 0 [smallest $unknown [high $lost]]]]
        }
        tx { rateOf $detail [exactly $sent] $txBytes $window }
        rx { rateOf $detail $received $rxBytes $dueWindow }
        latency - jitter { delayOf $kind $detail $latencies $spreads }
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

# The greatest latency of these groups' counters, less the least.
proc latencySpread {latencies} {
    foreach counters $latencies {
        lappend extremes [dict get $counters minLatency] [dict get $counters maxLatency]
    }
    minus [largest {*}$extremes] [smallest {*}$extremes]
}

# The card gives only the least, the mean and the greatest latency. They bound the percentiles and the jitter.
proc delayOf {kind statistic latencies spreads} {
    if {![llength $latencies]} { return {fail "nothing arrived of a stream that it covers"} }
    set frames 0
    set sum 0
    set isMeanKnown 1
    foreach counters $latencies {
        dict with counters {}
        set whole [list $minLatency $maxLatency]
        lappend minima [expr {$timesOthers ? $whole : [exactly $minLatency]}]
        lappend maxima [expr {$timesOthers ? $whole : [exactly $maxLatency]}]
        if {$timesOthers} { set isMeanKnown 0 }
        incr frames $totalFrames
        incr sum [expr {$averageLatency * $totalFrames}]
    }
    set least [operate min {*}$minima]
    set greatest [operate max {*}$maxima]
    set range [hull $least $greatest]
    switch -glob $kind.$statistic {
        latency.min { set range $least }
        latency.max { set range $greatest }
        latency.mean { if {$isMeanKnown} { set range [exactly [fraction $sum $frames]] } }
        jitter.* {
            if {![llength $spreads]} { return {invalid "jitter needs two frames of one stream"} }
            set range [list 0 [largest {*}$spreads]]
        }
    }
    value [scaled $range 1/1000000000]
}

# Says why a result may be a range.
proc doubtsOf {summary metric} {
    set doubts [dict keys [dict get $summary doubts]]
    switch -glob $metric {
        latency.p* - jitter.* { lappend doubts "the card gives only the least, the mean and the greatest latency" }
        outage { if {[dict exists $summary openOutage]} { lappend doubts [dict get $summary openOutage] } }
        corrupted { if {[dict exists $summary unchecked]} { lappend doubts [dict get $summary unchecked] } }
    }
    return $doubts
}
