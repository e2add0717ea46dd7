package rules

import "github.com/stackstitch/stackstitch/annotate/report"

// bufferOverrun finds a failure of the checks that compilers add around buffers.
func bufferOverrun(c *crash) []finding {
	if c.roles&checksBuffer == 0 && c.message("stack smashing detected", "buffer overflow detected") == "" {
		return nil
	}
	return c.cause(report.BufferOverrun, report.Certain, "A check that the compiler added found that a buffer of %s was overrun.", c.name(c.blame)).
		next("Check the sizes of its local buffers, and that structures passed by P/Invoke are as large as the native code expects.").
		titled("Buffer overrun", "").alone()
}
