######### Outages #########
# This follows runtime/src/results/summary/outage.rs. A copy is what arrived of one stream, or of one step of a flow, on
# a port that was due all of it.

# Fewer lost frames than this are never taken for an outage that has not ended.
variable fewestFramesOfOutage 10

# Takes the worst stream, flow or copy, since a mean would let those that stayed up hide one that did not.
proc addWorstOutage {summaryName trial copies} {
    upvar 1 $summaryName summary
    set worst {0 0}
    foreach steps [dict values $copies] {
        set lost [lostOfCopies $steps]
        if {[high $lost] == 0} continue
        set worst [operate max $worst [outageOf $steps $lost]]
        if {[llength $steps] > 1} {
            dict set summary openOutage "the counters do not show when each step of a flow lost its frames"
        }
        if {[mayBeUnfinished $trial $steps $lost]} {
            lset worst 1 $::trafspec::unbounded
            dict set summary openOutage "the counters do not show that the losses had ended when the trial did, which\
                takes timestamps, a single gap, and the first and the last frames"
        }
    }
    # A port that is held up sends nothing, so an outage in that time takes no frames.
    if {[isBelow 1/100 [dict get $trial lateness]]} {
        set worst [rangeSum $worst [list 0 [dict get $trial lateness]]]
        dict set summary openOutage "a port was held up, and sees no outage meanwhile"
    }
    dict set summary outage $worst
}

proc lostOfCopies {copies} {
    set lost {0 0}
    foreach copy $copies {
        set lost [rangeSum $lost [operate subtract [exactly [dict get $copy stream frames]] [dict get $copy received]]]
    }
    return $lost
}

# The steps of a flow are sent at different times, so they may have lost their frames in one outage or each in its own.
proc outageOf {steps lost} {
    set due 0
    set oneAfterAnother 0
    set worstStep 0
    set stepsWithLoss 0
    foreach step $steps {
        set stream [dict get $step stream]
        set slot [over [dict get $stream window] [dict get $stream frames]]
        set own [lostOfCopies [list $step]]
        if {[high $own] > 0} { incr stepsWithLoss }
        incr due [dict get $stream frames]
        lappend lengths [dict get $stream window]
        lappend windows [list [dict get $stream start] [streamEnd $stream]]
        set oneAfterAnother [plus $oneAfterAnother [times [high $own] $slot]]
        # However short an outage is, it can take one frame.
        set worstStep [largest $worstStep [times [minus [low $own] 1] $slot]]
    }
    set mean [scaled $lost [over [largest {*}$lengths] $due]]
    set times [concat {*}$windows]
    set pauses 0
    if {$stepsWithLoss > 1} {
        set pauses [minus [minus [largest {*}$times] [smallest {*}$times]] [timeCovered $windows]]
    }
    set most [largest $oneAfterAnother [times [high $mean] [llength $steps]]]
    list [largest [low $mean] $worstStep] [plus $most $pauses]
}

# Losses have surely ended if they make one gap, and the arrivals span the time for which the frames were sent.
proc mayBeUnfinished {trial steps lost} {
    variable fewestFramesOfOutage
    if {[high $lost] < $fewestFramesOfOutage} { return 0 }
    foreach step $steps {
        if {[high [lostOfCopies [list $step]]] == 0} continue
        dict with step {}
        dict with counters {}
        if {![dict get $stream timed] || $bigSequenceError != 1 || $received ne [exactly $totalFrames]} { return 1 }
        set planned [plus [minus [dict get $stream lastFrame] [dict get $stream start]] [dict get $trial lateness]]
        set unseen [minus $planned [fraction [expr {$lastTimeStamp - $firstTimeStamp}] 1000000000]]
        set missingAtEnd [times $unseen [over [dict get $stream frames] [dict get $stream window]]]
        if {![isBelow [times $missingAtEnd [llength $steps]] [expr {$fewestFramesOfOutage - 1}]]} { return 1 }
    }
    return 0
}
