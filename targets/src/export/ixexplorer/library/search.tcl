######### The trials of a procedure, and the search among them #########
# A list of rates has one for each member of the measure, in frames a second.

# Gives a stream's plan for so many frames at this rate.
proc paced {number rate frames start window} {
    set stream [lindex [plansOf $number] 0]
    set pace [list -numFrames $frames -rateMode streamRateModeFps -fpsRate [decimal $rate]]
    if {[dict get $stream pacedByBits]} {
        set percent [over [times $rate [dict get $stream bits] 100] [portSpeed [dict get $stream from]]]
        set pace [list -numFrames $frames -rateMode streamRateModePercentRate -percentPacketRate [decimal $percent]]
    }
    if {$start ne 0} { lappend pace -startTxDelayUnit 0 -startTxDelay [decimal [times $start 1000000000]] }
    set lastFrame [plus $start [over [expr {$frames - 1}] $rate]]
    dict replace $stream pace $pace frames $frames start $start window $window lastFrame $lastFrame bytes ""
}

proc withBackground {plans} {
    set trial [withPlans [measureSetting trial]]
    dict replace $trial streams [concat $plans [dict get $trial streams]]
}

# A member too slow to send a frame in that time is left out.
proc timedPlans {rates duration} {
    set plans {}
    foreach number [measureSetting members] rate $rates {
        set frames [roundDown [times $rate $duration]]
        if {$frames > 0} { lappend plans [paced $number $rate $frames [measureSetting warmup] $duration] }
    }
    return $plans
}

# Gives the packet groups of one member, by its place, or of `all`. With `tagged`, they are its tagged frames'.
proc memberGroups {trial member {setting members}} {
    set members [plansOf [measureSetting $setting]]
    if {$member ne "all"} { set members [lrange $members $member $member] }
    set groups {}
    foreach plan $members { lappend groups {*}[groupsOf $trial [dict get $plan traffic]] }
    return $groups
}

proc groupsOf {trial traffic} {
    set groups {}
    set group 0
    foreach stream [dict get $trial streams] {
        if {[dict get $stream traffic] eq $traffic} { lappend groups $group }
        incr group
    }
    return $groups
}

proc memberNames {} {
    set names all
    for {set member 0} {$member < [llength [measureSetting members]]} {incr member} { lappend names $member }
    return $names
}

# Keeps one member's number of a list, and makes the others 0.
proc only {member numbers} {
    if {$member eq "all"} { return $numbers }
    lreplace [lrepeat [llength $numbers] 0] $member $member [lindex $numbers $member]
}

proc bitRate {rates} {
    set bits 0
    foreach stream [plansOf [measureSetting members]] rate $rates {
        set bits [plus $bits [times $rate [dict get $stream bits]]]
    }
    return $bits
}

# The share of the busiest sending port that these rates take.
proc loadOf {rates} {
    foreach number [portNumbers] { dict set loads $number 0 }
    foreach stream [plansOf [measureSetting members]] rate $rates {
        set from [dict get $stream from]
        set load [over [times $rate [dict get $stream bits]] [portSpeed $from]]
        dict set loads $from [plus [dict get $loads $from] $load]
    }
    largest {*}[dict values $loads]
}

# Rests, does what `before` says, and runs the trial.
proc attempt {trial} {
    if {[llength [dict get $::trafspec::outcome log]]} { sleep [measureSetting rest] }
    set unprepared {}
    foreach {kind what} [measureSetting before] {
        if {$kind eq "do"} {
            runAction $what
            continue
        }
        foreach fault [dict get [runTrial [withPlans $what]] faults] { lappend unprepared "in `before`, $fault" }
    }
    set trial [runTrial $trial]
    dict lappend trial faults {*}$unprepared
}

# Gives `passed`, `lossy` or `invalid`, and why, for these packet groups of a trial that was run. A `lossy` one
# has a reason only if it was not clean, or may not have been. Unless its `kind` is `timing`, only a clean one passes.
proc endOf {trial groups allowedLoss kind} {
    if {[llength [dict get $trial faults]]} { return [list invalid [lindex [dict get $trial faults] 0]] }
    lassign [dict get $trial harm] harm doubt
    if {$harm ne "" && $kind ne "timing"} { return [list lossy "$harm frames"] }
    set summary [summarise $trial $groups]
    set lost [lostFrames $summary]
    set allowed [times $allowedLoss [dict get $summary due]]
    if {[isBelow $allowed [low $lost]]} { return [list lossy $doubt] }
    if {[isBelow $allowed [high $lost]]} {
        return [list invalid [join [linsert [doubtsOf $summary lost] 0 "the counters leave the loss open"] "; "]]
    }
    if {$doubt ne ""} { return [list invalid $doubt] }
    return passed
}

# Names the harm, other than loss, that keeps a trial from being a clean one. Harm to any of its streams counts. If none
# is sure, the second item says why there may be some.
proc harmIn {trial kind} {
    set summary [summarise $trial [dict keys [dict get $trial groups]]]
    set doubt ""
    foreach {result harm} {misdirected misdirected duplicates duplicated corrupted corrupted} {
        lassign [dict get $summary $result] least most
        if {$least > 0} { return [list $harm ""] }
        if {$most > 0} { set doubt [join [linsert [doubtsOf $summary lost] 0 "the trial may not be clean"] "; "] }
    }
    # Harm of a known kind does not keep frames from being timed.
    if {$kind eq "timing" && [dict get $summary unknown] == 0} { set doubt "" }
    list "" $doubt
}

# Runs a trial, and again while it is invalid, up to four times. Gives how it ended, and then the trial or the reason.
# A trial whose `kind` is `burst` must also leave unbroken.
proc ask {plan rates member allowedLoss kind} {
    variable outcome
    for {set attempt 0} {$attempt < 4} {incr attempt} {
        set trial [attempt $plan]
        set groups [memberGroups $trial $member]
        dict set trial harm [harmIn $trial $kind]
        lassign [endOf $trial $groups $allowedLoss $kind] end why
        dict set trial uncleanness $why
        if {$end eq "lossy" && [lindex [dict get $trial harm] 0] ne ""} {
            measureNote "a trial with $why does not pass; if a switch floods until it has learnt its addresses, send\
                learning frames in `before`"
        }
        if {$end eq "passed" && $kind eq "burst" && [set why [stretched $trial]] ne ""} { set end invalid }
        if {$end eq "passed" && [set why [lindex [dict get $trial stretches] 0]] ne ""} { set end invalid }
        set summary [summarise $trial $groups]
        set entry [dict create member $member load [loadOf $rates] end $end reason $why]
        dict set entry pps [plus {*}[only $member $rates]]
        dict set entry sent [dict get $summary sent]
        dict set entry lost [low [lostFrames $summary]]
        dict set entry lateness [dict get $trial lateness]
        dict lappend outcome log $entry
        sayTrial $entry
        if {$end eq "invalid"} continue
        if {[measureSetting procedure] in {throughput back_to_back}} {
            dict set outcome leaked [operate or [dict get $outcome leaked] [hasLeaked $trial]]
        }
        return [list $end $trial]
    }
    list invalid $why
}

# Whether background with `to = none` got through. Gives a truth.
proc hasLeaked {trial} {
    set denied {}
    foreach group [dict keys [dict get $trial groups]] stream [dict get $trial streams] {
        if {![llength [dict get $stream to]]} { lappend denied $group }
    }
    if {![llength $denied]} { return {0 0} }
    operate > [dict get [summarise $trial $denied] misdirected] {0 0}
}

# Asks for a trial that the procedure cannot do without.
proc requireTrial {plan rates allowedLoss kind} {
    set answer [ask $plan $rates all $allowedLoss $kind]
    if {[lindex $answer 0] eq "invalid"} { noResult "4 trials in a row were invalid: [lindex $answer 1]" }
    return $answer
}

# Finds the highest share of the most at which `command` gives `passed`, and never takes the tester's limit for the
# device's. Gives that share, the lowest that failed, and whether that trial was unclean.
# `command` gives `lossy` and a reason for an unclean trial. A trial of the most holds `frames`.
proc highest {command frames fewestFrames} {
    set resolution [measureSetting resolution]
    set passed 0
    set ceiling 1
    set failed ""
    set share 1
    # Why the ceiling is the tester's, until the device fails below it.
    set testers ""
    set isUnclean 0
    while 1 {
        lassign [{*}$command $share] end why
        if {$end eq "passed"} { set passed $share } else { set ceiling $share }
        if {$end eq "invalid"} { set testers $why }
        if {$end eq "lossy"} {
            set failed $share
            set isUnclean [expr {$why ne ""}]
            set testers ""
        }
        set gap [minus $ceiling $passed]
        set share [over [plus $passed $ceiling] 2]
        # A slow device on a fast port is measured to a share of its own rate, while a trial has frames enough.
        set isCoarse [expr {[isBelow [times 10 $resolution $passed] $gap]
            && ![isBelow [times $share $frames] $fewestFrames] && [isBelow 1 [times $gap $frames]]}]
        set isFine [expr {![isBelow $resolution $gap] && !$isCoarse}]
        if {$testers ne "" && ($isFine || ![isBelow $passed [times $ceiling 7/8]])} {
            noResult "the search reached the tester's own limit before the device's: the device passed at\
                [percent $passed] of the most that the ports allow, and at [percent $ceiling] $testers"
        }
        if {$isFine} { return [list $passed $failed $isUnclean] }
    }
}
