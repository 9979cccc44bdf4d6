package worker

// turns is a workqueue.Queue that serves its groups in rotation, and each group's names in order.
type turns struct {
	group   func(name string) string
	order   []string
	waiting map[string][]string
	length  int
}

func (t *turns) Touch(string) {}

func (t *turns) Len() int { return t.length }

func (t *turns) Push(name string) {
	group := t.group(name)
	if len(t.waiting[group]) == 0 {
		t.order = append(t.order, group)
	}
	t.waiting[group] = append(t.waiting[group], name)
	t.length++
}

func (t *turns) Pop() string {
	group := t.order[0]
	names := t.waiting[group]
	t.order = t.order[1:]
	t.length--
	if len(names) == 1 {
		delete(t.waiting, group)
	} else {
		t.waiting[group] = names[1:]
		t.order = append(t.order, group)
	}
	return names[0]
}
