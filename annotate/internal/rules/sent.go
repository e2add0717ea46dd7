package rules

import (
	"fmt"

	"github.com/stackstitch/stackstitch/annotate/report"
)

// signalSent says who sent a signal that no instruction raised.
func signalSent(c *crash) []finding {
	s := c.signal
	if s == nil || s.Code == nil || *s.Code > 0 || s.Sender == nil || c.aborted && !wasSent(s, c.process.PID) || c.isExplained() {
		return nil
	}
	sender := fmt.Sprintf("process %d", *s.Sender)
	switch *s.Sender {
	case c.process.PID:
		if c.endsEarly() {
			return nil // the runtime also signals itself after a fault, which only the lost frames would show
		}
		sender = "the process itself"
	case 0:
		sender = "a process outside its container"
	}
	return find(report.SignalSent, report.Certain, "%s was sent by %s. Nothing faulted: the stack only shows what the thread was doing then.", s.Name, sender).
		at(c.thread, none).titled(s.Name+" sent by "+sender+", while the thread was", "").
		next("Find out why it was sent. A watchdog does this to a process that hangs, so look at all threads (--all-threads).").alone()
}
