/* Steps that bind and invalidate memory windows. The requests of `exchange` aim at them. */
#pragma once

void bind_window(void);
void invalidate_window(void);
