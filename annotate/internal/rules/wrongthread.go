package rules

import "github.com/stackstitch/stackstitch/annotate/report"

// wrongThread finds a paste of a thread that only waits.
func wrongThread(c *crash) []finding {
	if c.passedOver != none {
		return find(report.WrongThread, report.Likely, "This thread comes first in the input, but it is only waiting. The verdict is about the one that was reporting a failure.").
			at(c.passedOver, none).alone()
	}
	if c.isCore() || c.aborted || c.start > 0 || !isIdle(c.frames) || c.has(report.SignalSent, report.HarmlessSignal) || c.signalIs("SIGINT", "SIGSTOP") {
		return nil
	}
	f := find(report.WrongThread, likelyIf(c.signal != nil), "This thread is only waiting. If the process crashed, it did so in another.").at(c.thread, none)
	switch c.dialect() {
	case "gdb":
		return f.next("Paste the stacks of all threads:", "thread apply all bt").alone()
	case "lldb":
		return f.next("Paste the stacks of all threads:", "bt all").alone()
	case "systemd-coredump":
		return f.next("Paste the whole entry: the thread that crashed is its first.").alone()
	default:
		return f.next("Paste the stacks of all threads.").alone()
	}
}
