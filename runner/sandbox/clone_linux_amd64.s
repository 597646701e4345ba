//go:build !purego

#include "textflag.h"

// func clone(p *process) int
TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ p+0(FP), R12
	MOVQ R12, DI  // a process begins with its cloneArgs
	MOVQ $64, SI
	MOVQ $435, AX // clone3
	SYSCALL
	TESTQ AX, AX
	JEQ  child
	MOVQ AX, ret+8(FP)
	RET

child:
	// The kernel has switched to the new stack. The call is indirect because the
	// linker cannot know that, and would report endless recursion.
	MOVQ R12, 0(SP)
	MOVQ $·enter(SB), AX
	CALL AX
	INT  $3
