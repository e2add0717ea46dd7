package abi

import "github.com/stackstitch/stackstitch/backtrace"

var arm64 = ABI{
	Arch:                backtrace.ARM64,
	CalleeSaved:         span(19, 29),
	FramePointers:       []backtrace.Register{29},
	TransitionBlockSize: 176,

	contextRegisters: 184,
	savedOrder:       span(0, 32, backtrace.Status),
	sigreturns: []sigreturn{
		{code: "\x68\x11\x80\xd2\x01\x00\x00\xd4", context: 128, info: 0}, // mov x8, #139; svc #0
	},
}
