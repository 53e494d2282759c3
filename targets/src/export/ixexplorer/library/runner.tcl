######### Running the test #########

# What the script says of itself, and its steps in order.
variable about {}
variable steps {}
# What has been run: trials and measures by their step, and the criteria with their verdicts.
variable trials {}
variable measures {}
variable checks {}
# What made the test invalid, and what the verdict must be read with.
variable reasons {}
variable notes {}

proc defineTest {settings} {
    variable about
    set about [dict merge $about $settings]
}

proc about {name} { dict get $::trafspec::about $name }

# `kind` is one of trial, measure, do, wait, expect and finally.
proc step {kind settings} { lappend ::trafspec::steps $kind $settings }

proc addNote {note} {
    if {$note ni $::trafspec::notes} { lappend ::trafspec::notes $note }
}

proc addReason {reason} {
    lappend ::trafspec::reasons $reason
    say "INVALID: $reason" stderr
}

proc runStep {kind settings} {
    switch $kind {
        do { runAction $settings }
        expect {
            lappend ::trafspec::checks [judge $settings]
            sayCheck [lindex $::trafspec::checks end]
        }
        wait { sleep $settings }
        trial {
            set prefix ""
            if {[dict get $settings name] ne ""} { set prefix "trial [dict get $settings name]: " }
            set trial [runTrial [withPlans $settings]]
            dict set ::trafspec::trials [dict get $trial step] $trial
            sayCounts $trial
            foreach fault [dict get $trial faults] { addReason $prefix$fault }
            # An action that may not have been done would have later trials blame the device.
            if {[llength [dict get $trial faults]] && [llength [dict get $trial actions]]} {
                error "the rest of the test was not run, since a trial with actions was invalid"
            }
        }
        measure {
            set outcome [runMeasure $settings]
            sayMeasure $outcome
            if {[dict get $outcome invalid] ne ""} {
                addReason "measure [dict get $settings name] has no result: [dict get $outcome invalid]"
            }
            writeResults invalid {"the script has not finished"}
        }
    }
}

# Runs a command, and gives whether it ended well. If not, the test is invalid.
proc succeeds {args} {
    if {![catch {uplevel 1 $args} message]} { return 1 }
    addReason $message
    return 0
}

proc setUp {} {
    uplevel #0 {package require IxTclHal}
    # Plain Tcl cannot catch a signal. TclX, which comes with Ixia's Tcl, can.
    if {![catch {uplevel #0 {package require Tclx}}]} {
        foreach name {SIGINT SIGTERM SIGHUP} { catch {signal trap $name {set ::trafspec::interrupted 1}} }
    }
    connect
    configurePorts
}

proc releaseChassis {} {
    foreach command $::trafspec::undoing { succeeds check {*}$command }
}

proc runSteps {} {
    variable steps
    set isRunning [expr {[succeeds requireActions] && [succeeds setUp]}]
    set hasBegun $isRunning
    foreach {kind settings} $steps {
        if {$kind eq "expect"} {
            succeeds runStep $kind $settings
        } elseif {$isRunning} {
            set isRunning [expr {[succeeds stopIfInterrupted] && [succeeds runStep $kind $settings]}]
            succeeds stopTraffic
        }
    }
    foreach {kind name} $steps {
        if {$kind eq "finally" && $hasBegun} { succeeds runAction $name }
    }
}

proc verdict {} {
    set verdicts {}
    foreach criterion $::trafspec::checks {
        dict with criterion {}
        # A criterion that reads no result can fail a test, but is no evidence for a pass.
        if {$verdict ne "pass" || [dict size $results]} { lappend verdicts $verdict }
    }
    if {"fail" in $verdicts} { return fail }
    if {"invalid" in $verdicts || [llength $::trafspec::reasons]} { return invalid }
    if {[llength $verdicts]} { return pass }
    return measured
}

# Runs the steps, and gives the exit status.
proc run {} {
    variable reasons
    # A criterion may nest its operators hundreds deep.
    interp recursionlimit {} 10000
    # The results of an earlier run must not outlive the start of this one.
    if {[catch {writeResults invalid {"the script has not finished"}} why]} {
        say "error: $why\nSet TRAFSPEC_RESULTS to a file that can be written." stderr
        return 2
    }
    if {![hasLocations]} { return 2 }
    foreach note [about notes] { addNote $note }
    succeeds runSteps
    succeeds stopTraffic
    releaseChassis
    succeeds writeResults [verdict] $reasons
    foreach note $::trafspec::notes { say "note: $note" }
    switch [verdict] {
        fail { say "Verdict: fail"; return 1 }
        invalid { say "No verdict: nothing failed, but not everything was judged"; return 3 }
        pass { say "Verdict: pass" }
        measured { say "Measured: there are no criteria on results" }
    }
    return 0
}

# Loads the first trial's streams, and gives the exit status.
proc loadOnly {} {
    if {![hasLocations]} { return 2 }
    set isLoaded [expr {[succeeds setUp] && [succeeds loadTrial [withPlans [dict get $::trafspec::steps trial]]]}]
    releaseChassis
    foreach note $::trafspec::notes { say "note: $note" }
    if {!$isLoaded || [llength $::trafspec::reasons]} { return 3 }
    say "The streams are loaded. Nothing was sent or judged."
    return 0
}
