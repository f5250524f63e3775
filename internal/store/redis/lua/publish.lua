-- This publishes message on channel, and sets heard to whether anybody is known to have heard it.
local heard = pcall_(sharded and 'spublish' or 'publish', channel, message)
if sharded and type(heard) ~= 'number' then
  sharded, counted = false, false
  pcall_('publish', channel, message)
end
heard = type(heard) == 'number' and heard > 0
