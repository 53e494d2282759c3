######### The procedures of RFC 2544 #########
# They choose the same trials as `trafspec run`.

# The measure that is being run, and what it has found: `rows` by load and member, the `log` of its trials, `notes`,
# and why it is `invalid`.
variable measure {}
variable outcome {}

variable tooSlow {invalid "a stream sends no frame at this rate; raise `duration`"}

proc runMeasure {settings} {
    variable measure $settings
    variable outcome [dict create measure $settings rows {} log {} notes {} invalid "" share 0 foundLimit 0]
    dict set outcome leaked {0 0}
    set procedures {throughput throughput latency latency frame_loss frameLoss back_to_back backToBack}
    set failed [catch {
        if {[dict exists $measure leftOut]} { noResult [dict get $measure leftOut] }
        [dict get $procedures [dict get $measure procedure]]
    } why options]
    if {$failed} {
        # A figure from half a procedure would pass for the device's.
        dict set outcome rows {}
        dict set outcome invalid $why
    }
    dict set ::trafspec::measures [dict get $measure step] $outcome
    if {$failed && [dict get $options -errorcode] ne "NO_RESULT"} { error $why }
    return $outcome
}

# Ends the procedure, but not the test.
proc noResult {why} { error $why "" NO_RESULT }

proc measureSetting {name} { dict get $::trafspec::measure $name }

proc measureNote {note} {
    variable outcome
    if {$note ni [dict get $outcome notes]} { dict lappend outcome notes $note }
}

# The share of its most that the search named by `at` found, or nothing without `at`.
proc basisShare {} {
    if {[measureSetting at] eq ""} return
    set basis [dict get $::trafspec::measures [measureSetting at]]
    if {[dict get $basis invalid] ne ""} { noResult "`[dict get $basis measure name]` found no rate to run at" }
    dict get $basis share
}

# Gives a row for the whole and one for each member, with what these rates come to.
proc rateRows {rates} {
    set total [bitRate $rates]
    foreach member [memberNames] {
        set own [only $member $rates]
        set share 0
        if {$total ne 0} { set share [over [bitRate $own] $total] }
        foreach {metric figure} [list pps [plus {*}$own] bps [bitRate $own] load [loadOf $own] share $share] {
            dict set rows $member figures $metric [value [exactly $figure]]
        }
    }
    return $rows
}

proc addTrialToRows {rowsName trial} {
    upvar 1 $rowsName rows
    foreach member [memberNames] {
        set summary [summarise $trial [memberGroups $trial $member]]
        set isUnsent [expr {[dict get $summary sent] == 0}]
        if {$member eq "all"} { set summary [withHarmToBackground $summary $trial] }
        if {[dict exists $rows $member summary]} {
            set summary [joinSummaries [dict get $rows $member summary] $summary plus]
        }
        dict set rows $member summary $summary
        if {$member ne "all" && $isUnsent} {
            foreach row [list $member all] { dict set rows $row noValue $::trafspec::tooSlow }
        }
    }
}

# Adds a trial's tagged frames to each member's summary of them. `run` sends the two as one stream, so it sees their
# jitter and their order.
proc addTaggedFrames {summariesName trial} {
    upvar 1 $summariesName summaries
    foreach member [lrange [memberNames] 1 end] {
        set groups [memberGroups $trial $member tagged]
        if {![llength $groups]} continue
        set summary [summarise $trial $groups]
        if {[llength [dict get $summary latencies]] > 1} {
            set spread [latencySpread [dict get $summary latencies]]
            dict lappend summary spreads $spread
            if {[isBelow [times [dict get $summary window] 1/2 1000000000] $spread]} {
                addTo summary reordered [list 0 [dict get $summary due]]
            }
        }
        if {[dict exists $summaries $member]} {
            set summary [joinSummaries [dict get $summaries $member] $summary plus]
        }
        dict set summaries $member $summary
    }
}

# One tagged frame that arrives in any trial is evidence enough.
proc addTaggedToRows {rowsName summaries} {
    upvar 1 $rowsName rows
    dict for {member summary} $summaries {
        set noneArrived [operate == [dict get $summary received] {0 0}]
        foreach name $::trafspec::evidenceTruths {
            dict set summary $name [operate and [dict get $summary $name] $noneArrived]
        }
        foreach row [list $member all] {
            dict set rows $row summary [joinSummaries [dict get $rows $row summary] $summary largest]
        }
    }
}

# A device that leaks denied background must not pass `misdirected == 0`. The background's loss does not count.
proc withHarmToBackground {summary trial} {
    set groups {}
    foreach plan [plansOf [dict get [measureSetting trial] streams]] {
        lappend groups {*}[groupsOf $trial [dict get $plan traffic]]
    }
    if {![llength $groups]} { return $summary }
    set background [summarise $trial [lsort -integer -unique $groups]]
    foreach result {misdirected duplicates corrupted} { addTo summary $result [dict get $background $result] }
    dict set summary doubts [dict merge [dict get $summary doubts] [dict get $background doubts]]
    return $summary
}

# Records that a figure may be as high as `most`, if the search stopped more than 1% of the figure short of that.
proc markCoarse {rowName metric most} {
    upvar 1 $rowName row
    set figure [lindex [dict get $row figures $metric] 1]
    if {![measureSetting hasOwnResolution] || ![isBelow [times $figure 101/100] $most]} return
    dict set row slack $metric [list 0 [minus $most $figure]]
    dict set row doubt $metric "the search stopped before it could tell; lower `resolution`"
}

######### 26.1: throughput #########

# Whether the last trial delivered frames and harmed none, and the members of which any trial delivered a frame.
variable mayPassSlower 1
variable delivered {}
# The members that lost more than `loss` in the last trial that passed, each with its own loss.
variable heavyLosses {}

proc throughput {} {
    variable outcome
    variable mayPassSlower 1
    variable delivered {}
    variable heavyLosses {}
    set most [measureSetting most]
    lassign [highest tryShare [times [plus {*}$most] [measureSetting duration]] 100] share failed isUnclean
    # Where several ports send to one, a device at wire speed has its limit at a share that bisection never tries.
    set receivable [measureSetting receivableShare]
    if {$share ni {0 1} && !$isUnclean && [isBelow $share $receivable] && [isBelow $receivable $failed]} {
        lassign [tryShare $receivable] end why
        if {$end eq "passed"} { set share $receivable }
        if {$end eq "lossy" && $why eq ""} { set failed $receivable }
    }
    set confirmed 1
    if {$share ne 0} {
        set confirmed [confirmedPart all $share 1 [measureSetting loss]]
    } elseif {$mayPassSlower} {
        set confirmed [confirmedBottom $failed [measureSetting loss]]
    }
    if {$confirmed eq 0} {
        foreach member [memberNames] { dict set outcome rows "" $member noValue $::trafspec::lostAtAnyRate }
        return
    }
    set rows [rateRows [scaled $most $share]]
    if {$confirmed ni {1 ""}} { markUnconfirmed rows $confirmed }
    if {$share eq 0 && ($isUnclean || $confirmed eq "")} {
        foreach member [memberNames] { dict set rows $member mayHaveNoValue 1 }
    }
    if {$isUnclean} { foreach member [memberNames] { dict set rows $member endedUnclean 1 } }
    if {$share eq 1} { markLineRate rows }
    if {$failed eq ""} { dict set outcome failed $share } else { dict set outcome failed $failed }
    if {$share ni {0 1} && $failed ne ""} {
        dict for {member failedRow} [rateRows [scaled $most $failed]] {
            set row [dict get $rows $member]
            foreach metric {pps bps load} { markCoarse row $metric [lindex [dict get $failedRow figures $metric] 1] }
            dict set rows $member $row
        }
    }
    if {$share eq 0} { markNothingPassed rows [rateRows [scaled $most $failed]] }
    dict for {member loss} $heavyLosses { dict set rows $member heavyLoss $loss }
    foreach member [lrange [memberNames] 1 end] rate [scaled $most $share] {
        if {$rate eq 0} continue
        if {[isBelow [times $rate [measureSetting duration]] 1]} {
            dict set rows $member noValue $::trafspec::tooSlow
            # The search may have passed only by leaving this member out.
            if {$member ni $delivered && ![dict exists $rows all noValue]} {
                dict set rows all noValue $::trafspec::tooSlow
            }
        } elseif {$member ni $delivered} {
            # The search passed only because this member's loss was allowed.
            foreach row [list $member all] {
                dict set rows $row noValue {fail "nothing arrived of a stream in any trial"}
            }
        }
    }
    dict set outcome foundLimit [expr {!$isUnclean && ($share ne 0 || !$mayPassSlower)}]
    dict set outcome share $share
    dict set outcome rows "" $rows
    if {[isBelow [measureSetting receivableShare] $share]} {
        measureNote "this is more than a receiving port can keep up: buffers held the excess until the trial ended"
    }
}

proc tryShare {share} {
    variable delivered
    set rates [scaled [measureSetting most] $share]
    set plans [timedPlans $rates [measureSetting duration]]
    # A trial too slow to hold a frame would pass on any device.
    if {![llength $plans]} { return tooSmall }
    lassign [ask [withBackground $plans] $rates all [measureSetting loss] rate] end trial
    if {$end eq "invalid"} { return [list $end $trial] }
    if {$end eq "passed"} { variable heavyLosses {} }
    foreach member [memberNames] {
        set summary [summarise $trial [memberGroups $trial $member]]
        set received [dict get $summary received]
        if {[low $received] > 0 && $member ni $delivered} { lappend delivered $member }
        set loss [over [high [lostFrames $summary]] [largest 1 [dict get $summary due]]]
        if {$member eq "all"} {
            variable mayPassSlower [expr {[high $received] > 0 && [lindex [dict get $trial harm] 0] eq ""}]
        } elseif {$end eq "passed" && [isBelow [measureSetting loss] $loss]} {
            dict set heavyLosses $member $loss
        }
    }
    list $end [dict get $trial uncleanness]
}

# A rate may be as low as that of the longer trial which passed.
proc markUnconfirmed {rowsName part} {
    upvar 1 $rowsName rows
    foreach member [memberNames] {
        foreach metric {pps bps load} { dict set rows $member confirmed $metric $part }
    }
}

# The device kept up with the ports, so each figure may be as high as its `ceiling`.
proc markLineRate {rowsName} {
    upvar 1 $rowsName rows
    foreach member [memberNames] {
        foreach {metric most} [list pps $::trafspec::unbounded bps $::trafspec::unbounded load 1] {
            dict set rows $member ceiling $metric $most
            dict set rows $member doubt $metric "the device kept up with the ports, so its own limit is not known"
        }
    }
}

# The figures lie somewhere below those of the slowest trial, unless that failed in a way that no lower rate mends.
proc markNothingPassed {rowsName failedRows} {
    upvar 1 $rowsName rows
    foreach member [memberNames] {
        dict set rows $member figures share {fail "no trial passed"}
        if {!$::trafspec::mayPassSlower} {
            dict set rows $member noValue {fail "no trial of the search passed"}
            continue
        }
        foreach metric {pps bps load} {
            dict set rows $member figures $metric [lreplace [dict get $failedRows $member figures $metric] 1 1 0]
            dict set rows $member isBound $metric 1
            dict set rows $member doubt $metric "no trial passed, but a slower one might; raise `duration`"
        }
    }
}

######### 26.2: latency #########

proc latency {} {
    variable outcome
    set share [basisShare]
    if {$share eq ""} { set share 1 }
    set rates [scaled [measureSetting basis] [smallest $share [measureSetting sendableShare]]]
    set plans [timedPlans $rates [measureSetting duration]]
    if {$share eq 0} {
        foreach member [memberNames] {
            dict set outcome rows "" $member noValue {fail "the throughput is 0, so nothing was sent"}
        }
        return
    }
    if {![llength $plans]} { noResult "the rate is too low to send a frame" }
    # The card times no single frame of a stream, so each of the two tagged frames is a stream of its own.
    set halfway [plus [measureSetting warmup] [over [measureSetting duration] 2]]
    foreach number [measureSetting tagged] rate $rates {
        if {$number eq "" || $rate eq 0} continue
        set slot [over 1 $rate]
        lappend plans [paced $number $rate 1 $halfway $slot] [paced $number $rate 1 [plus $halfway $slot] $slot]
    }
    set rows [rateRows $rates]
    set samples {}
    set taggedFrames {}
    for {set repeat 0} {$repeat < [measureSetting trials]} {incr repeat} {
        set trial [lindex [requireTrial [withBackground $plans] $rates 1 timing] 1]
        addTrialToRows rows $trial
        addTaggedFrames taggedFrames $trial
        addTaggedSamples samples $trial
    }
    addTaggedToRows rows $taggedFrames
    foreach member [memberNames] {
        foreach metric {tagged_latency tagged_jitter} {
            set reading {fail "no tagged frame arrived"}
            if {[dict exists $samples $metric,$member]} {
                set reading [meanReading [dict get $samples $metric,$member]]
            }
            dict set rows $member figures $metric $reading
            # In the whole's mean, the members that arrived must not stand in for one that did not.
            if {[lindex $reading 0] eq "fail" && [isInWhole $member]} { dict set rows all figures $metric $reading }
            if {[dict exists $samples lost,$metric,$member]} { dict set rows $member incomplete $metric 1 }
            dict set rows $member doubt $metric "the card times a single frame only with `tagged`"
        }
    }
    set lost [low [lostFrames [dict get $rows all summary]]]
    if {$lost > 0} { measureNote "$lost frames were lost at this rate, and their latency is unknown" }
    dict set outcome rows "" $rows
}

# With `tagged`, the whole's tagged figures are those of the members that have a tagged stream.
proc isInWhole {member} {
    set tagged [llength [measureSetting tagged]]
    expr {$member eq "all" || $tagged == 0 || $member < $tagged}
}

proc addTaggedSamples {samplesName trial} {
    upvar 1 $samplesName samples
    set tagged [plansOf [measureSetting tagged]]
    foreach member [lrange [memberNames] 1 end] {
        set groups [memberGroups $trial $member]
        if {![llength $groups]} continue
        if {$member < [llength $tagged]} {
            lassign [groupsOf $trial [dict get [lindex $tagged $member] traffic]] first second
            set latency [sampleOf [summarise $trial $first] latency.mean]
            set jitter [sampleOf [summarise $trial $second] latency.mean]
            if {[lindex $latency 0] ne "value"} {
                set jitter $latency
            } elseif {[lindex $jitter 0] eq "value"} {
                set jitter [value [operate abs [operate subtract [lrange $latency 1 2] [lrange $jitter 1 2]]]]
            }
        } else {
            # Any one frame's latency is known as well as a percentile is.
            set summary [summarise $trial $groups]
            set latency [sampleOf $summary latency.p50]
            set jitter [sampleOf $summary jitter.max]
            measureNote "the card times no single frame of a stream, so `tagged_latency` needs `tagged`;\
                use `latency.mean`"
        }
        set rows $member
        if {[isInWhole $member]} { lappend rows all }
        if {[lindex $latency 0] eq "fail"} {
            measureNote "a tagged frame was lost, so no criterion on `tagged_latency` can pass"
        }
        foreach {metric reading} [list tagged_latency $latency tagged_jitter $jitter] {
            set key $metric
            if {[lindex $reading 0] eq "fail"} { set key lost,$metric }
            foreach row $rows { dict lappend samples $key,$row $reading }
        }
    }
}

# Reads the time of a tagged frame, which is among the frames of this summary.
proc sampleOf {summary metric} {
    set reading [readingOf $summary $metric]
    if {[lindex $reading 0] eq "value" && [high [lostFrames $summary]] > 0} {
        return {invalid "the tagged frame may be among those that were lost; use `tagged`"}
    }
    return $reading
}

proc meanReading {readings} {
    set sum {0 0}
    foreach reading $readings {
        if {[lindex $reading 0] ne "value"} { return $reading }
        set sum [rangeSum $sum [lrange $reading 1 2]]
    }
    value [scaled $sum 1/[llength $readings]]
}

######### 26.3: frame loss #########

proc frameLoss {} {
    variable outcome
    set most [measureSetting most]
    # A throughput of nothing gives no proportions.
    if {[basisShare] ni {"" 0}} { set most [measureSetting mostOfBasis] }
    set losslessInARow 0
    for {set load 1} {[isBelow 0 $load]} {set load [minus $load [measureSetting loadStep]]} {
        # Below two lossless steps in a row, only those that criteria name are run.
        set isFinished [expr {$losslessInARow >= 2}]
        if {$isFinished && $load ni [measureSetting namedLoads]} continue
        set rates [scaled $most $load]
        set plans [timedPlans $rates [measureSetting duration]]
        if {![llength $plans]} break
        lassign [requireTrial [withBackground $plans] $rates 0 rate] end trial
        set rows [rateRows $rates]
        addTrialToRows rows $trial
        dict set outcome rows $load $rows
        if {!$isFinished} { set losslessInARow [expr {$end eq "passed" ? $losslessInARow + 1 : 0}] }
    }
}

######### 26.4: back-to-back frames, as RFC 9004 updates it #########

# For each burst of this repeat, by its counts: how it ended for each member.
variable bursts {}

proc backToBack {} {
    variable outcome
    set basisShare [basisShare]
    set most [measureSetting most]
    set keptUp {}
    set endedUnclean {}
    set losesValues {}
    for {set repeat 0} {$repeat < [measureSetting trials]} {incr repeat} {
        variable bursts {}
        set shortest 1
        set shortestFailed 1
        foreach member [lrange [memberNames] 1 end] {
            set longest [times [lindex $most $member] [measureSetting duration]]
            lassign [highest [list tryBurst $member] $longest 1] share failed isUnclean
            if {$failed eq ""} { set failed $share }
            if {$repeat == 0 && $share ne 0 && [confirmedPart $member $share $failed 0] eq 0} {
                lappend losesValues $member
            }
            set shortestFailed [smallest $shortestFailed $failed]
            dict lappend notRuledOut $member [minus [lindex [burstCounts $failed] $member] 1]
            if {$isUnclean} { lappend endedUnclean all $member }
            if {$share eq 1} {
                lappend keptUp $member
                measureNote "the longest burst allowed, [decimal [measureSetting duration]]s, lost nothing: the figure\
                    is that limit and not a buffer"
            }
            set shortest [smallest $shortest $share]
            dict lappend found $member [lindex [burstCounts $share] $member]
        }
        if {$shortest eq 1} { lappend keptUp all }
        dict lappend found all [plus {*}[burstCounts $shortest]]
        dict lappend notRuledOut all [minus [plus {*}[burstCounts $shortestFailed]] [llength $most]]
    }
    foreach member [memberNames] {
        set mean [over [plus {*}[dict get $found $member]] [measureSetting trials]]
        set longest [largest $mean [over [plus {*}[dict get $notRuledOut $member]] [measureSetting trials]]]
        set figures [list frames $mean]
        set row {}
        if {$basisShare ne "" && ![dict get $::trafspec::measures [measureSetting at] foundLimit]} {
            foreach metric {buffer_frames buffer_time} {
                dict set row figures $metric {invalid "the search that `at` names did not find the device's throughput"}
            }
        } elseif {$basisShare ne ""} {
            # The device forwards at its throughput all through the burst, and only the excess was buffered.
            set offered [plus {*}[only $member $most]]
            set forwarded [times $basisShare [plus {*}[only $member [measureSetting basis]]]]
            set buffered [times $mean [largest 0 [minus 1 [over $forwarded $offered]]]]
            lappend figures buffer_frames $buffered buffer_time [over $buffered $offered]
            set slack [atCorners minus [bufferRange $member $mean $longest $offered] [exactly $buffered]]
            dict set row slack [dict create buffer_frames $slack buffer_time [scaled $slack [over 1 $offered]]]
            foreach metric {buffer_frames buffer_time} {
                dict set row doubt $metric "the throughput is not known exactly enough to work out the buffer; give\
                    its search a lower `resolution`, a longer `duration` and no `loss`"
            }
        }
        if {$member in $endedUnclean} { dict set row endedUnclean 1 }
        if {$mean eq 0 && $member ni $keptUp} { dict set row noValue {fail "no trial of the search passed"} }
        if {$member in $losesValues} { dict set row noValue $::trafspec::lostAtAnyRate }
        foreach {metric figure} $figures {
            dict set row figures $metric [value [exactly $figure]]
            if {$member ni $keptUp} continue
            dict set row figures $metric [list value $figure $::trafspec::unbounded]
            dict set row isBound $metric 1
            dict set row doubt $metric "the longest burst allowed lost nothing; raise `duration`"
        }
        markCoarse row frames $longest
        dict set outcome rows "" $member $row
        # The whole includes every member, so it has no figure if one of them has none.
        if {[dict exists $row noValue]} { dict set outcome rows "" all noValue [dict get $row noValue] }
    }
    measureNote [spreadOf [dict get $found all]]
}

# Gives the least and the most that the buffer may hold. The longest lossless burst has from `frames` to `longest`
# frames, and the throughput lies between the rate that passed and the one that failed.
proc bufferRange {member frames longest offered} {
    set search [dict get $::trafspec::measures [measureSetting at]]
    set top [over [plus {*}[only $member [measureSetting basis]]] $offered]
    set least [times $frames [largest 0 [minus 1 [times $top [dict get $search failed]]]]]
    # A trial of that search ends with the buffer full, so the device may forward `buffer / duration` less than passed.
    set divisor [minus 1 [over $longest [times $offered [dict get $search measure duration]]]]
    if {![isBelow 0 $divisor]} { return [list $least $longest] }
    set forwarded [times $top [dict get $search share] [minus 1 [dict get $search measure loss]]]
    list $least [smallest $longest [over [times $longest [largest 0 [minus 1 $forwarded]]] $divisor]]
}

proc burstCounts {share} {
    set counts {}
    foreach rate [measureSetting most] { lappend counts [roundDown [times $rate [measureSetting duration] $share]] }
    return $counts
}

proc tryBurst {member share} {
    variable bursts
    set counts [burstCounts $share]
    if {[lindex $counts $member] == 0} { return passed }
    if {[dict exists $bursts $counts $member]} { return [dict get $bursts $counts $member] }
    set plans {}
    foreach number [measureSetting members] rate [measureSetting most] frames $counts {
        if {$frames > 0} { lappend plans [paced $number $rate $frames [measureSetting warmup] [over $frames $rate]] }
    }
    set answer [ask [withBackground $plans] [measureSetting most] $member 0 burst]
    lassign $answer end trial
    if {$end eq "invalid"} { return $answer }
    set answer [list $end [dict get $trial uncleanness]]
    if {[stretched $trial] ne ""} { return $answer }
    # The other members' searches need not send this burst again.
    foreach other [lrange [memberNames] 1 end] {
        set ending [endOf $trial [memberGroups $trial $other] 0 burst]
        if {[lindex $ending 0] ne "invalid"} { dict set bursts $counts $other $ending }
    }
    return $answer
}

# A sender that pauses lets the queue drain, so a burst that passed counts only if it was nearly unbroken.
proc stretched {trial} {
    foreach stream [dict get $trial streams] { lappend windows [dict get $stream window] }
    set burst [smallest {*}$windows]
    set late [dict get $trial lateness]
    if {[isStretched $burst $late]} {
        return "the tester stretched a burst of [decimal $burst]s by [decimal $late]s"
    }
}

# Gives the statistics that RFC 9004 asks a report to have.
proc spreadOf {repeats} {
    set count [llength $repeats]
    set mean [expr {double([plus {*}$repeats]) / $count}]
    set squares 0
    foreach frames $repeats { set squares [expr {$squares + ($frames - $mean) ** 2}] }
    format "binary searches: %s; least %s frames, most %s, standard deviation %.1f" $count [smallest {*}$repeats] \
        [largest {*}$repeats] [expr {sqrt($squares / double($count))}]
}
