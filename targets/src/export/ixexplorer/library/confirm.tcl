######### The trials that follow a search #########

# Where several ports send to one, a device at wire speed has its limit at a share that bisection never tries. Gives
# the share that passed and the one that failed.
proc tryReceiversLineRate {share failed} {
    set receivable [measureSetting receivableShare]
    if {$share ne 0 && $failed ne "" && [isBelow $share $receivable] && [isBelow $receivable $failed]} {
        lassign [tryShare $receivable] end why
        if {$end eq "passed"} { set share $receivable }
        if {$end eq "lossy" && $why eq ""} { set failed $receivable }
    }
    list $share $failed
}

# The places of the members whose loss counts and whose frames vary.
proc varyingMembers {member} {
    set varying {}
    foreach place [lrange [memberNames] 1 end] cycle [measureSetting cycles] {
        if {$member in [list all $place] && $cycle ne 1} { lappend varying $place }
    }
    return $varying
}

# Every trial begins with a stream's first values, so one at `share` may have passed only because it ended before those
# that the device drops. This sends the values of a trial at `reach`, and gives the part of the rate at which they passed.
# It gives 0 if they are lost at any rate.
proc confirmedPart {member share reach allowedLoss} {
    if {$share eq 0} { return 1 }
    set duration [measureSetting duration]
    set untilReach [over [times $duration $reach] $share]
    set longest $duration
    foreach place [varyingMembers $member] {
        set cycle [lindex [measureSetting cycles] $place]
        set rate [times [lindex [measureSetting most] $place] $share]
        if {$cycle eq "random"} {
            set longest [largest $longest [smallest $untilReach [times 2 $duration]]]
            continue
        }
        set needed [smallest $untilReach [over $cycle $rate]]
        if {[isBelow [times 10 $duration] $needed]} {
            set needed [times 10 $duration]
            measureNote "no trial that passed sent more than the first [roundDown [times $rate $needed]] frames of a\
                stream whose values go on beyond those; raise `duration` to test the rest"
        }
        set longest [largest $longest $needed]
    }
    if {![isBelow $duration $longest]} { return 1 }
    lassign [runLongerTrials $member $share $longest $allowedLoss] part why
    if {$part eq ""} { noResult $why }
    return $part
}

# Whether the smallest trial of a search in which none passed loses as much when it is sent more slowly.
proc isLostAtAnyRate {failed allowedLoss} {
    if {![llength [varyingMembers all]]} { return 0 }
    string equal [lindex [runLongerTrials all $failed [measureSetting duration] $allowedLoss] 0] 0
}

# Each trial has the frames that `share` sends in `duration`. Gives the part of the rate that passed, or 0 if the frames
# are lost at any rate. If neither is known, it gives nothing and then the reason.
proc runLongerTrials {member share duration allowedLoss} {
    measureNote "a longer and slower trial followed the search, since the frames' values vary"
    set fasterLoss ""
    # The first leaves room for what a buffer added to the rate found, and so confirms the whole of it.
    foreach part {9/10 1/2 1/4} confirmed {1 1/2 1/4} {
        set rates [scaled [measureSetting most] [times $share $part]]
        set plans [timedPlans $rates [over $duration $part]]
        lassign [ask [withBackground $plans] $rates $member $allowedLoss rate] end trial
        if {$end eq "passed"} { return $confirmed }
        if {$end eq "invalid"} {
            set shown [list "" "the trial that confirms it was invalid: $trial"]
            set fasterLoss ""
            continue
        }
        set loss [low [lostFrames [summarise $trial [memberGroups $trial $member]]]]
        set shown [list "" "the trial that passed did not send all the values of the fields that vary, and longer ones\
            lost frames even at a quarter of its rate; raise `duration`"]
        if {[lindex [dict get $trial harm] 0] ne "" || $loss eq $fasterLoss} { set shown 0 }
        set fasterLoss $loss
    }
    if {$shown eq 0} {
        measureNote "the slower trials passed only because they ended before the frames that the device loses or harms\
            at any rate"
    }
    return $shown
}

# A rate may be as low as that of the longer trial which passed.
proc markUnconfirmed {rowsName part} {
    upvar 1 $rowsName rows
    foreach member [memberNames] {
        foreach metric {pps bps load} {
            set above 0
            if {[dict exists $rows $member slack $metric]} { set above [high [dict get $rows $member slack $metric]] }
            set figure [lindex [dict get $rows $member figures $metric] 1]
            dict set rows $member slack $metric [list [times $figure [minus $part 1]] $above]
            dict set rows $member doubt $metric "the trial that passed did not send all the values of the fields that\
                vary, and one that did passed only at a lower rate; raise `duration`"
        }
    }
}
