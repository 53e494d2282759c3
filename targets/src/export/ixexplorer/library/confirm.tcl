######### Confirming a search's figure #########
# This follows runtime/src/procedures/confirm.rs. Every trial begins with a stream's first values, so a search would go
# down until its trials end just before the first value that the device drops. Longer trials send the rest.

variable lostAtAnyRate {fail "the device loses or harms the frames of some routes, flows, classes or sizes at any rate"}

# Gives the part of `share` at which the device forwards the values of a trial at `reach`, which is 1 if the figure
# stands, and 0 if the device loses some at any rate.
proc confirmedPart {member share reach allowedLoss} {
    set duration [timeForAllValues $member $share $reach]
    if {![isBelow [measureSetting duration] $duration]} { return 1 }
    lassign [runLongerTrials $member $share $duration $allowedLoss] part why
    if {$part eq ""} { noResult $why }
    if {$part eq "9/10"} { return 1 }
    return $part
}

# The same for a search in which no rate passed, down to `share`. Gives nothing if the trials leave it open.
proc confirmedBottom {share allowedLoss} {
    if {[lsort -unique [measureSetting cycles]] eq "1"} { return 1 }
    set part [lindex [runLongerTrials all $share [measureSetting duration] $allowedLoss] 0]
    if {$part in {0 ""}} { return $part }
    return 1
}

# How long a trial at `share` takes to send the values of one at `reach`.
proc timeForAllValues {member share reach} {
    set duration [measureSetting duration]
    set untilReach [over [times $duration $reach] $share]
    set longest $duration
    foreach rate [only $member [scaled [measureSetting most] $share]] cycle [measureSetting cycles] \
        name [measureSetting memberNames] {
        if {$rate eq 0 || $cycle eq 1} continue
        if {$cycle eq "random"} {
            set longest [largest $longest [smallest $untilReach [times $duration 2]]]
            continue
        }
        set frames [smallest [times $rate $untilReach] $cycle]
        set mostFrames [times $rate $duration 10]
        if {[isBelow $mostFrames $frames]} {
            measureNote "no trial that passed sent more than the first [roundDown $mostFrames] frames of `$name`, whose\
                values go on beyond those; raise `duration` to test the rest"
        }
        set longest [largest $longest [over [smallest $frames $mostFrames] $rate]]
    }
    if {$longest eq $duration} { return $duration }
    fraction [roundUp [times $longest 1000000]] 1000000
}

# Each trial has the frames that `share` sends in `duration`. Gives the part of that rate which passed; 0 if the two
# slowest lost the same number of frames, or the slowest was not clean; or else nothing, and the reason.
proc runLongerTrials {member share duration allowedLoss} {
    measureNote "a longer and slower trial followed the search, since the frames' values vary"
    set fasterLoss ""
    foreach part {9/10 1/2 1/4} {
        set rates [scaled [measureSetting most] [times $share $part]]
        set plans [timedPlans $rates [over $duration $part]]
        lassign [ask [withBackground $plans] $rates $member $allowedLoss rate] end trial
        if {$end eq "passed"} { return $part }
        set lost ""
        if {$end eq "invalid"} {
            set shown [list "" "the trial that confirms it was invalid: $trial"]
        } elseif {[lindex [dict get $trial harm] 0] ne ""} {
            set shown 0
        } else {
            set lost [lostFrames [summarise $trial [memberGroups $trial $member]]]
            set shown [list "" "the trial that passed did not send all the values of the fields that vary, and longer\
                ones lost frames even at a quarter of its rate; raise `duration`"]
            if {[isExact $lost] && $lost eq $fasterLoss} { set shown 0 }
        }
        set fasterLoss $lost
    }
    return $shown
}
