package runner

import "context"

func (r *run) announce(context.Context)  {}
func (r *run) notify(context.Context)    {}
func (r *run) heartbeat(context.Context) {}
