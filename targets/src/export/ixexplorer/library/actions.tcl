######### Actions #########

# For each action that the test uses: its time-out in seconds, and its program with the arguments.
variable actions {}

proc defineAction {name timeout command} {
    variable actions
    dict set actions $name [list $timeout $command]
}

proc skipsActions {} { string is true -strict [setting TRAFSPEC_SKIP_ACTIONS 0] }

# A test whose actions cannot run must send nothing, because it would pass on a device that was never put to it.
proc requireActions {} {
    variable actions
    if {[skipsActions]} {
        set names [dict keys $actions]
        if {[about earlierAction] ni [linsert $names 0 ""]} { lappend names [about earlierAction] }
        if {[llength $names]} { addNote "these actions were skipped (TRAFSPEC_SKIP_ACTIONS): [join $names {, }]" }
        return
    }
    if {[about earlierAction] ne ""} {
        error "this trial follows the action `[about earlierAction]`, which only the test's run.tcl runs. Use that, or\
            do the actions yourself and set TRAFSPEC_SKIP_ACTIONS=1."
    }
    dict for {name binding} $actions {
        set command [lindex $binding 1]
        if {![llength $command]} {
            error "no command is bound to the action `$name`. Export with a lab file that has it under \[actions\],\
                write it at the top of the script, or set TRAFSPEC_SKIP_ACTIONS=1."
        }
        foreach word $command {
            if {[regexp {^([|<>]|2>|&$)} $word]} {
                error "Tcl would take `$word`, in the action `$name`, for a redirection. Put the command in a script."
            }
        }
    }
}

proc runAction {name} {
    if {[skipsActions]} return
    lassign [dict get $::trafspec::actions $name] timeout command
    say "do $name"
    forgetGateways
    if {[catch {open [concat | $command {<< {} 2>@1}]} pipe]} { error "the action `$name` failed: $pipe" }
    fconfigure $pipe -blocking false
    set deadline [expr {[clock milliseconds] + [roundUp [times $timeout 1000]]}]
    set output ""
    while {![eof $pipe]} {
        set output [string range $output[read $pipe 65536] end-2000 end]
        if {[clock milliseconds] > $deadline} {
            set child [lindex [pid $pipe] 0]
            if {$::tcl_platform(platform) eq "windows"} {
                catch {exec taskkill /f /pid $child}
            } else {
                catch {exec sh -c "kill -9 $child"}
            }
            catch {close $pipe}
            error "the action `$name` timed out after [decimal $timeout]s"
        }
        if {[fblocked $pipe]} { after 5 }
    }
    # Only a blocking channel reports how its command ended.
    fconfigure $pipe -blocking true
    if {[catch {close $pipe} how]} {
        error "the action `$name` failed: $how: [string trim [regsub -all {[[:cntrl:]]+} $output { }]]"
    }
}
