package disasm

import "github.com/stackstitch/stackstitch/backtrace"

// StubKind says in words what kind of stub the instructions around pc are, or returns "" when unsure.
func StubKind(arch backtrace.Arch, m backtrace.Memory, pc backtrace.PC) string {
	return ""
}
