-- The general part, which can answer any call. It returns the function that does so.
--[[ include common.lua clock.lua token.lua ]]

local function braced(key)
  return find(key, '{', 1, true) and key or '{' .. key .. '}'
end

local function publish(channel, message)
  --[[ include publish.lua ]]
  return heard
end

--[[ include state.lua mutex.lua ]]
setmetatable(kinds, {__index = function(_, mode)
  if mode == 'read' or mode == 'write' then
    --[[ include rwlock.lua ]]
  elseif mode == 'semaphore' then
    --[[ include semaphore.lua ]]
  end
  return mode and rawget(kinds, mode)
end})
--[[ include queue.lua record.lua verbs.lua ]]
