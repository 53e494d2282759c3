package ifneeded IxTclHal 9.10 [list source [file join $dir chassis.tcl]]
