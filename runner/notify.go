package runner

import "context"

func (r *run) announce(context.Context) {}
func (r *run) notify(context.Context)   {}
