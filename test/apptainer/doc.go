// Package apptainer tests the real binary on real Apptainer. scripts/test-apptainer.sh runs it, once for each sort of user.
package apptainer
