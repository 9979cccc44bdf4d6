package registry

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/store"
)

// ConvertToTable implements rest.TableConvertor.
func (r *REST[T]) ConvertToTable(ctx context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	columns := []Column[T]{{Name: "Name", Description: "The object's name.", Cell: func(_ access.Caller, obj T) string { return obj.GetName() }}}
	columns = append(append(columns, r.kind.Columns...),
		Column[T]{Name: "Ready", Description: "Whether the spec is in force.", Cell: func(_ access.Caller, obj T) string { return string(ready(obj).Status) }},
		Column[T]{Name: "Reason", Description: "The reason of the Ready condition.", Wide: true, Cell: func(_ access.Caller, obj T) string { return ready(obj).Reason }},
		Column[T]{Name: "Age", Description: "The time since the object was created.", Cell: func(_ access.Caller, obj T) string {
			return metatable.ConvertToHumanReadableDateType(obj.GetCreationTimestamp())
		}},
	)

	table := &metav1.Table{Rows: []metav1.TableRow{}}
	caller := access.CallerFrom(ctx)
	addRow := func(obj runtime.Object) error {
		row := metav1.TableRow{Object: runtime.RawExtension{Object: obj}}
		for _, column := range columns {
			cell := column.Cell(caller, obj.(T))
			if cell == "" {
				cell = "<none>"
			}
			row.Cells = append(row.Cells, cell)
		}
		table.Rows = append(table.Rows, row)
		return nil
	}
	var err error
	if list, ok := obj.(metav1.ListInterface); ok {
		table.ResourceVersion, table.Continue, table.RemainingItemCount = list.GetResourceVersion(), list.GetContinue(), list.GetRemainingItemCount()
		err = meta.EachListItem(obj, addRow)
	} else {
		table.ResourceVersion = obj.(T).GetResourceVersion()
		err = addRow(obj)
	}

	if tableOptions, ok := options.(*metav1.TableOptions); !ok || tableOptions == nil || !tableOptions.NoHeaders {
		for _, column := range columns {
			definition := metav1.TableColumnDefinition{Name: column.Name, Type: "string", Description: column.Description}
			if column.Wide {
				definition.Priority = 1
			}
			table.ColumnDefinitions = append(table.ColumnDefinitions, definition)
		}
		table.ColumnDefinitions[0].Format = "name"
	}
	return table, err
}

func ready(obj store.Object) metav1.Condition {
	if condition := meta.FindStatusCondition(obj.CommonStatus().Conditions, v1alpha1.ConditionReady); condition != nil {
		return *condition
	}
	return metav1.Condition{Status: metav1.ConditionUnknown}
}

// RoleCell shows a caller's roles. Whoever sees an object without one does so by rights over the whole platform.
func RoleCell(roles access.Roles) string {
	if len(roles) == 0 {
		return "platform"
	}
	names := make([]string, len(roles))
	for i, role := range roles {
		names[i] = string(role)
	}
	return strings.Join(names, ",")
}
