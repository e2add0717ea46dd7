package input

import (
	"bufio"
	"errors"
	"os"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/backtrace/core"
	"github.com/stackstitch/stackstitch/internal/source/debugger"
	"github.com/stackstitch/stackstitch/internal/source/filesys"
)

// attach makes a crash of the process that a debugger describes.
func (in *Input) attach(answers *bufio.Reader, s *source) error {
	if s.peer == nil {
		return errors.New("this is what the stitch command sends, and no debugger is there to answer")
	}
	session, err := debugger.Attach(answers, s.peer)
	if err != nil {
		return err
	}
	in.session, in.Sysroot = session, session.Sysroot
	in.Crash = &backtrace.Crash{Processes: []*backtrace.Process{session.Process}}
	if info, err := os.Stat(session.Program); err == nil && info.Mode().IsRegular() {
		in.Images = []string{session.Program}
	}
	if dumped := readNotes(session.Core); dumped != nil {
		session.Adopt(dumped)
	}
	return nil
}

// readNotes returns a core's process, whose memory must not be read, or nil: the debugger's own account will do.
func readNotes(path string) *backtrace.Process {
	file, err := filesys.Open(filesys.Machine, path)
	if err != nil {
		return nil
	}
	defer file.Close()
	crash, err := core.Read(file.Reader, file.Size())
	if err != nil {
		return nil
	}
	return crash.Processes[0]
}
