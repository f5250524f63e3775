-- The lock script. One run serves any number of calls, each on its own lock.
--
-- Keys: two for each call, the lock's hash and the stem of its side keys; then the
--   side keys that the calls may touch. The stem never exists, so a cluster refuses
--   the call while the slot is half moved, and the script never sees a lock
--   without its side keys.
-- Arguments: 'single' or 'cluster', then five for each call:
--   verb, mode, owner, milliseconds, and '<flags> <count> <extra> <number> <text>'.
--   verbs.lua and the files that it includes say what each verb makes of them.
-- Replies, one for each call:
--   0 not held, 1 done, 2 released and somebody heard of it,
--   or an array that opens with a word.
--
-- The files short-*.lua answer the commonest calls in the fewest commands. Without
-- them the general part gives the same results, except that it ignores the flag u.
--
-- Running a call twice is safe: an owner names one acquisition, counts are set
-- and never added to, a lease only grows, and a release removes only its owner.

--[[ include common.lua ]]
local calls = (#ARGV - 1) / 5
local sharded = ARGV[1] == 'cluster'
local counted = true -- whether a count of subscribers covers all of them

local match = string.match
local LIVENESS = 3000 -- how long an ask keeps its place in the queue
local OWNER = '^%x%x%x%x%x%x%x%x%-%x+%-%x+%-%x+%-%x+:'
local WAITER = '^(%d+) (%a+) (%d+) (%a*) (%d+) (%d+) (%d+)' -- queue.lua names the parts

local function braced(key)
  return find(key, '{', 1, true) and key or '{' .. key .. '}'
end

local micros
local function now()
  if not micros then
    local time = call('time')
    micros = time[1] * 1000000 + time[2]
  end
  return math.floor(micros / 1000)
end

-- Lua's own conversion rounds a long number, and its integer format overflows on
-- a 32-bit server.
local function int(n)
  return string.format('%.0f', n)
end

--[[ include token.lua ]]

-- publish reports whether anybody is known to have heard.
local function publish(channel, message)
  local heard = pcall_(sharded and 'spublish' or 'publish', channel, message)
  if sharded and type(heard) ~= 'number' then
    sharded, counted = false, false
    pcall_('publish', channel, message)
  end
  return type(heard) == 'number' and heard > 0
end

-- fairChannel is that of the first in Redisson's fair queue, for a release with the flag f.
local function fairChannel(key, flags)
  local head = find(flags, 'f', 1, true) and pcall_('lindex', 'redisson_lock_queue:' .. braced(key), '0')
  return type(head) == 'string' and 'redisson_lock__channel:' .. braced(key) .. ':' .. head
end

-- Lua builds every function anew on each run, which costs as much as a dozen
-- commands. So each part is built when a call first needs it.
local verbs
local function load()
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
end

-- A full server lets a script go on once it has written, so a renewal would open
-- it to the asks that follow in the same run. full is its refusal of a write that
-- changes nothing, which is tried before anything else.
local full
for at = 2, #ARGV, 5 do
  if ARGV[at] == 'acquire' and (at > 2 or find(ARGV[at + 4], '^%a*v')) then
    local reply = pcall_('set', KEYS[2], '', 'xx')
    full = reply and reply.err and find(reply.err, 'OOM ', 1, true) and reply.err
    break
  end
end

local function serve(i)
  local key, at = KEYS[2 * i - 1], 5 * i - 3
  local verb, mode, owner, ms, detail = ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3], ARGV[at + 4]
  local stem = stemOf(key)
  local flags, count, extra = match(detail, '^(%a*) (%d+) (%d+)')

  if full and verb == 'acquire' then
    return {'error', full}
  elseif find(flags, 'v', 1, true) then
    --[[ include vet.lua ]]
  end

  if verb == 'acquire' then
    --[[ include short-acquire.lua ]]
  elseif verb == 'release' then
    --[[ include short-release.lua ]]
  elseif verb == 'renew' then
    --[[ include short-renew.lua ]]
  end

  verbs = verbs or load()
  return verbs(verb, i, key, stem, mode, owner, ms, detail)
end

--[[ include same-keys.lua ]]
return serveAll(calls, serve)
